"""Tell which kind of model was given. Frameworks are recognised without importing them."""

from os import PathLike, fspath
from typing import Any

from mobius_models.callables import CallableClassifier
from mobius_models.classifier import Classifier, Options
lazy from mobius_models.hub import is_classifier, is_dual_encoder, load_classifier, own_preprocessor
lazy from mobius_models.image.tensors import TensorClassifier
lazy from mobius_models.image.zero_shot import ZeroShotImageClassifier
lazy from mobius_models.language import prompted
lazy from mobius_models.modules import ModuleClassifier
lazy from mobius_models.pipelines import PipelineCheck
lazy from mobius_models.text.tokens import TokenClassifier
lazy from mobius_models.text.zero_shot import ZeroShotClassifier

ACCEPTED = (
    "a Hugging Face name or folder; a text-classification, zero-shot-classification or image-classification "
    "pipeline; a model with its tokenizer or image processor; a torch module with its transform; "
    "a language model with prompt=; CLIP with candidate_labels=; or a function from inputs to scores"
)


def as_classifier(model: Any, preprocessor: Any = None, options: Options | None = None) -> Classifier:
    options = options or Options()
    if isinstance(model, Classifier):
        return model
    model = _unwrapped(model)
    if options.prompt is not None or options.base_url is not None:
        return prompted(model, preprocessor, options)
    if isinstance(model, str | PathLike):
        return _from_module(load_classifier(fspath(model), options), preprocessor, options)
    if _is(model, "transformers", "Pipeline"):
        return _from_pipeline(model, options)
    if _is(model, "torch", "Module"):
        return _from_module(model, preprocessor, options)
    function = getattr(model, "predict_proba", getattr(model, "decision_function", model))
    if not callable(function):
        raise TypeError(f"the model must be {ACCEPTED}; got {model!r:.60}")
    if preprocessor is not None:
        raise TypeError("a callable takes no tokenizer or transform; to name its outputs, use labels=[...]")
    return CallableClassifier(function, options)


def _from_pipeline(pipeline: Any, options: Options) -> Classifier:
    settings = {**pipeline._preprocess_params, **pipeline._postprocess_params}
    if _is(pipeline, "transformers", "ZeroShotClassificationPipeline"):
        return ZeroShotClassifier(pipeline.model, pipeline.tokenizer, options, settings)
    if _is(pipeline, "transformers", "ZeroShotImageClassificationPipeline"):
        return ZeroShotImageClassifier(pipeline.model, pipeline, options, settings)
    if _is(pipeline, "transformers", "TextClassificationPipeline"):
        classifier = _from_module(_unwrapped(pipeline.model), pipeline.tokenizer, options, settings)
    elif _is(pipeline, "transformers", "ImageClassificationPipeline"):
        classifier = _from_module(_unwrapped(pipeline.model), pipeline.image_processor, options)
    else:
        raise TypeError(f"the model must be {ACCEPTED}; got a {type(pipeline).__name__}")
    squashing = getattr(setting := settings.get("function_to_apply"), "value", setting)
    if squashing in ("sigmoid", "softmax") and len(classifier.labels or ()) > 1:
        classifier.kind = squashing
    elif squashing == "none":
        classifier.scale = "raw"
    if options.candidate_labels is None:
        classifier.confirm = PipelineCheck(pipeline, classifier)
    return classifier


def _unwrapped(model: Any) -> Any:
    """The module inside wrappers that only spread or compile its work, and that hide its configuration."""
    if _is(model, "torch", "OptimizedModule"):
        return _unwrapped(model._orig_mod)
    parallel = _is(model, "torch", "DataParallel") or _is(model, "torch", "DistributedDataParallel")
    return _unwrapped(model.module) if parallel and model.forward.__module__.startswith("torch.") else model


def _from_module(
    module: Any, preprocessor: Any, options: Options, settings: dict[str, Any] | None = None
) -> ModuleClassifier:
    base = module.get_base_model() if _is(module, "peft", "PeftModel") else module
    if _is(base, "transformers", "PreTrainedModel"):
        if is_dual_encoder(base.config) and not is_classifier(type(base).__name__):
            return ZeroShotImageClassifier(module, preprocessor, options, {})
        if type(base).__module__.startswith("transformers.") and not is_classifier(type(base).__name__):
            raise TypeError(
                f"the model must be made for sequence or image classification; got a {type(base).__name__}"
            )
        if preprocessor is None and base.name_or_path:
            preprocessor = own_preprocessor(base, options)
    if not callable(preprocessor):
        raise TypeError(
            "a torch module needs its tokenizer, image processor or transform, as in "
            f"MobiusExplainer(model, tokenizer); got {preprocessor!r:.60}"
        )
    if _is(preprocessor, "transformers", "PreTrainedTokenizerBase") or hasattr(preprocessor, "mask_token_id"):
        _check_renaming(module, options)
        kind = TokenClassifier if options.candidate_labels is None else ZeroShotClassifier
        return kind(module, preprocessor, options, settings or {})
    return TensorClassifier(module, preprocessor, options)


def _check_renaming(module: Any, options: Options) -> None:
    """Topics given as an NLI model's `labels` would pass for names of its three classes."""
    own = getattr(getattr(module, "config", None), "label2id", None) or ()
    renames = options.labels and not options.candidate_labels and "entail" not in str(options.labels).lower()
    if renames and "entail" in str(own).lower():
        raise ValueError("labels would rename this NLI model's classes; for zero-shot, give candidate_labels")


def _is(value: object, package: str, name: str) -> bool:
    return any(c.__name__ == name and c.__module__.split(".")[0] == package for c in type(value).__mro__)
