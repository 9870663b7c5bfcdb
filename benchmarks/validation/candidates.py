"""The models that the validation compares."""

import tomllib

from birdint_models import PAPER_MODEL, ModelSettings

# The model of `robust` in Birdint 0.1.0.
BASIC = {
    "counts": "negative_binomial",
    "trajectory": "linear",
    "spatial": False,
    "route_effects": False,
    "shared_year_effects": False,
}
TMB_PEER = "tmb"  # a spatial model outside Birdint, for the hold-out tasks
NAMED_CANDIDATES = {
    "tmb": TMB_PEER,
    "robust": ModelSettings(),
    "paper": PAPER_MODEL,
    "basic": ModelSettings(**BASIC),
    "basic-spatial": ModelSettings(**BASIC | {"spatial": True}),
}


def parse_candidate(text):
    """`robust`, `paper`, `basic`, `basic-spatial`, `tmb`, or changes to robust: 'spatial=true'."""
    if text in NAMED_CANDIDATES:
        return NAMED_CANDIDATES[text]
    return ModelSettings(**tomllib.loads(f"model = {{{text}}}")["model"])
