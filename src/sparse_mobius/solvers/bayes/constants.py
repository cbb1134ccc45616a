"""Every tuned number of the bayes solver. f is standardised, so variances are shares of its own."""

from math import log

# Limits
MAX_FEATURES = 4096
MAX_CALLS = 100_000
CALLS_IN_POSTERIOR = 6144
"""Past this many, the process is conditioned on a random share, and the rest only enter the distillation."""
CALLS_A_STEP, PICTURE_CALLS_A_STEP = 1024, 384
"""A gradient step costs the cube of its calls, so past this many each takes a random share. The drawn model
needs fewer."""

# Which masks are asked for
FIRST_ROUND, FIRST_ROUND_A_FEATURE = (16, 128), 2
"""The random masks that come first: the least and the most, and how many for each feature."""
FEW_FEATURES = 16
"""Up to this many, the least first round is enough to choose by."""
ROUND_GROWTH = 1.5
ACQUIRING_UP_TO = 1024
"""Masks are chosen, not drawn, from the end of a full first round until that costs more than calls do."""
POOL = 1536
"""The free masks among which a round chooses."""
EDGE_SHARE = 0.06
"""Under the uniform weighting, the share of calls on which the Shapley values depend most. It falls past a
few features, where such masks are too many to cover and the calls would only be missed by R²."""
SURPRISE_VARIANCE = 0.03
"""What rare values add to the variance of any one call, however flat f has looked around it."""
SATURATION_NOISE, LEAST_SQUARED_SLOPE = 0.05, 0.02
"""A call where the warp is flat says little of the latent value, so it counts as this much noisier."""

# The covariance
PARTNERS = {True: (12, 4), False: (4, 12)}
"""A feature's neighbours and hubs, by whether positions are known. Without them, hubs matter more."""
LOCAL_TERMS = {False: 100, True: 70}
"""Times the root of n: how many local terms are kept, by whether states are pooled. The rest act as noise."""
DISTANCE_POWER = 1.5
"""A neighbour's affinity falls as this power of its distance."""
MEAN_VARIANCE = 2.0
SIZE_TREND_DEVIATION = 0.3
AMPLITUDE_REACH = 2.0
"""The log of the most that the amplitude can be."""
JITTER = 1e-3

# Normal priors on the hyperparameters, as (mean, deviation). Variances and length scales are logs.
RELEVANCE_DEVIATION, OWN_ROLE_DEVIATION, OWN_GATE_DEVIATION = 1.0, 0.7, 0.4
OWN_SLOPE_DEVIATION, OWN_SLOPE_FEATURES = 0.15, 30
"""Past so many features, their slopes shrink so that the amplitude varies no more."""
OFFSET_DEVIATION, FEW_OFFSETS = 0.7, 32
"""Each of a few offsets is shared by so many pairs that its best value does not overfit."""
PRIORS = {
    "relevance_powers": ([1.6, 1.6, 0.45, 1.05], 0.5),
    "gate": (0.5, 0.4),
    "amplitude_slopes": ([0.0, 0.0], 0.15),
    "variances": ([log(0.2), log(0.3)], 1.5),
    "inverse_length_scale": (log(0.4), 1.5),
    "noise_variance": (-4.0, 1.5),
}
AFFINITY_PRIORS = {True: ([-1.2, -4.5], 0.8), False: ([-2.0, -2.5], 0.8)}
"""Of neighbours and of hubs, by whether positions are known."""
SMOOTH_PRIORS = {"smooth": ([-2.0, 0.2], 1.5)}
POOLED_PRIORS = {
    "variances": ([-3.5, -3.5], 1.0),
    "noise_variance": (-2.7, 1.0),
    "pooled_variances": ([-2.0, -0.6], 1.0),
    "pooled_smooth": ([-1.1, -0.7], 0.7),
}
"""Where the units' pooled states are known, they explain most of f."""

# The warp
WARP_PIECES, WARP_REACH = 16, 5.0
"""The knots are evenly spaced in the log-odds of the values' range, out to this reach."""
WARP_POWER_DEVIATION = 0.3
WARP_DEVIATION, WARP_SMOOTHNESS = 0.5, 10.0
"""The prior on each piece's log slope, and the penalty on its change from piece to piece."""
SATURATED_STEEPNESS, SATURATED_EDGE = 0.7, 0.9
"""The shape from which a warp starts where values pile up at an end."""

# Sampling the hyperparameters
LEARNING_RATE, MOMENTUM, MEMORY = 0.15, 0.8, 0.95
TEMPERATURE, LEAST_GRADIENT = 0.6, 0.3
BURN_IN, ROUND_STEPS, TEST_STEPS, LAST_STEPS, FIT_STEPS = 20, 10, 16, 28, 50
POOLED_STEP_SHARE = 1 / 3
"""With pooled states, few hyperparameters matter, and they start near their best."""
FIRST_RELEVANCE_PENALTY, FIRST_RELEVANCE_FLOOR, FIRST_RELEVANCE_POWER = 0.4, 0.1, 0.35
"""Relevance starts from a power of each feature's squared slope in a ridge regression."""

# Logits
LOGIT_COMPONENTS, LEAST_COMPONENT = 6, 0.05
LOGIT_WEIGHT = 0.3
"""How much each component of the rivals' logits counts toward the hyperparameters, beside f."""

# Units
UNIT_FEATURES = 40
UNIT_LINEAR = (0.31, 1.0, 0.28, 1.25)
UNIT_SMOOTH = (0.72, 0.9, 1.12, 1.0)
"""For each kernel: the weight of a unit's first feature and the power of its relevance; then the total weight
of the other features and the power of theirs."""
UNIT_NOISE_VARIANCE = 0.07
UNIT_RIDGE = (0.01, 0.2)
"""The penalty for each call and for each feature."""
UNIT_REFINING_CALLS_A_FEATURE = 4
"""With more calls than this, the ridge regression's relevance is good enough."""
UNIT_RELEVANCE_FLOOR = 0.1
READOUT_PENALTY = 0.003
LARGEST_SCORE = 30.0

# Distillation
MAX_ORDER = 6
TERMS, TERMS_A_CALL, FEATURES_A_FURTHER_TERM = (600, 3000), 2, 15
"""The least and most interactions. Each call brings two, and one more for every 15 features."""
PICTURE_TERMS, PICTURE_TERMS_A_FEATURE = (500, 1200), 2
"""Enough for the drawn model, which is all that an automatic budget is spent for."""
TERMS_AN_END = 12
"""Times the squared z-score of f(nothing). The R² lost in reaching it falls as one over the terms."""
PAIRS_A_TERM, PAIRS = 10, (2000, 28_000)
PICTURE_PAIRS_A_TERM, PICTURE_PAIRS = 5, (2000, 12_000)
"""The free masks that are labelled, each with its complement. The drawn model needs fewer."""
PASS_SHARES = (0.08, 0.2, 0.4, 0.6, 0.8, 1.0)
"""The share of the interactions that each pass has found by its end."""
PARENTS, CANDIDATES_A_TERM, PARITY_SIGNIFICANCE, PARITY_PENALTY = 384, 6, 2.4, 1e-4
ORDER_COST = 6.0
"""What each feature of a candidate term takes off its squared z-score."""
LEAST_CHANCE = 0.02
PROBE_SHARE, PROBE_WEIGHT = 0.12, 0.02
"""Under the uniform weighting, masks of all sizes keep the Shapley values and the ends' surroundings sane."""

# The search for a few exact terms
SEARCH_CALLS, SEARCH_TERMS, SEARCH_TERMS_A_CALL = 3072, 1200, 0.75
SEARCH_CELLS = 1 << 20
"""The most candidate terms that a pass weighs."""
SEARCH_CHECK_EVERY = 8
"""One call in this many is kept out of the search, to tell whether it is getting anywhere."""
SEARCH_PASSES, SEARCH_PATIENCE, SEARCH_PROGRESS = 40, 3, 0.8
SEARCH_SIGNIFICANCE, SEARCH_LEAST_GROWTH = 2.5, 12
NOISY_FALSE_TERMS = 0.05
NOISY_MARGIN = 0.25
"""A few terms stand for a noisy f if the process differs from them by less than this share of the noise."""
