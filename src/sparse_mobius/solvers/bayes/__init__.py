"""The solver for real models: predict f with a Gaussian process, then distil the prediction into terms.

`covariance` is the prior, built from `kernels`; `warp` bends the output; `sampler` averages over the
hyperparameters; `process` puts those together, with `units` and `pooling` for a model's insides.
`acquisition` chooses masks, `distillation` and `regression` make terms, and `search` looks for exact ones.

The posterior, the likelihood's gradient and the leave-one-out formula are the textbook ones, as in
scikit-learn's `GaussianProcessRegressor` and `RidgeCV`. The warp follows Snelson, Rasmussen and Ghahramani,
"Warped Gaussian Processes" (NeurIPS 2003).
"""
