"""The model as data: equations 1-7 of Schindler et al. (2022), their variants and priors."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from birdint_models.errors import InputError
from birdint_models.model.families import PoissonLognormal, find_family
from birdint_models.model.priors import Parameter, Prior, check_priors, declare_sd
from birdint_models.model.terms import (
    CellCoefficient,
    CellCurves,
    CovariateEffect,
    CovariateResiduals,
    FieldTerm,
    FixedEffects,
    FootprintShift,
    GroupEffect,
    Intercept,
    RangeTrajectory,
    RowTerm,
    UnitEffect,
    YearEffect,
    YearlyNoise,
)
from birdint_models.model.zero_inflation import ZeroInflated
from birdint_models.settings import ModelSettings
from birdint_models.sources.registry import PROTOCOLS, REFERENCE_SURVEY
from birdint_models.sources.survey import SurveyProtocol

# On the log scale of abundance.
HALF_NORMAL_SCALES = {
    "alpha": 3.0,
    "beta": 0.1,
    "noise": 1.0,
    "curve": 0.5,
    "year": 0.25,
    "group": 1.5,
}
# Roadside counts say little about a cell's faster changes, so the sampler treats those as
# independent. Checklists can say much, and in only some of the years.
N_COUPLED_MODES = 8
COVARIATE_PRIOR_SDS = {"abundance": 1.0, "trend": 0.05}  # per standard deviation of the covariate
# The model's own variables start with these, or are `<survey>_<suffix>`.
RESERVED_NAMES = ("alpha", "beta", "curve", "cell", "year", "expected_count", "regions", "survey")
RESERVED_SUFFIXES = "intercept|count|cell|site|observer|noise|field|coefficients|(row|group)_.*"
YEAR_EFFECT_PRIOR = Prior.create("Normal", mu=0.0, sigma=1.0)


type CovariateScales = Mapping[str, tuple[tuple[str, ...], float]]  # what each is on, and its sd


@dataclass(frozen=True)
class ObservationModel:
    """The log rate is log abundance, plus the terms and the survey's offset."""

    name: str
    likelihood: ZeroInflated
    field_terms: tuple[FieldTerm, ...]
    row_terms: tuple[RowTerm, ...]

    @property
    def likelihood_parameters(self) -> tuple[str, ...]:
        return tuple(each.name for each in self.likelihood.declare_parameters(self.name))


@dataclass(frozen=True)
class Specification:
    abundance_terms: tuple[FieldTerm, ...]
    observation_models: tuple[ObservationModel, ...]

    def list_parameters(self) -> Iterator[Parameter]:
        for term in self.abundance_terms:
            yield from term.list_parameters()
        for model in self.observation_models:
            for survey_term in (*model.field_terms, *model.row_terms):
                yield from survey_term.list_parameters()
            yield from model.likelihood.declare_parameters(model.name)


def specify_model(
    protocols: Mapping[str, SurveyProtocol],
    options: ModelSettings,
    flocking: bool,
    covariates: CovariateScales,
) -> Specification:
    has_mobile_observers = any(protocol.is_opportunistic for protocol in protocols.values())
    on_abundance, on_trend = (_declare_covariates(covariates, on) for on in COVARIATE_PRIOR_SDS)
    # A covariate that changes over the years adds its own slope to that of abundance.
    slopes = (*(replace(each, part="slope") for each in on_abundance), *on_trend)
    coefficients = (
        _specify_coefficient("alpha", options, on_abundance, is_dense=has_mobile_observers),
        _specify_coefficient("beta", options, slopes, is_slope=True),
    )
    residuals = tuple(CovariateResiduals(replace(each, part="residuals")) for each in on_abundance)
    trajectory = _specify_trajectory(options, None if has_mobile_observers else N_COUPLED_MODES)
    shift = FootprintShift(coefficients, residuals)
    return Specification(
        (*coefficients, *trajectory, *residuals),
        tuple(
            _specify_observation_model(*each, options, flocking, shift)
            for each in protocols.items()
        ),
    )


def check_model_settings(
    options: ModelSettings, own_protocols: Mapping[str, SurveyProtocol], covariates: CovariateScales
) -> None:
    """Refuse an unknown family, a name that the model uses, and an invalid or unknown prior."""
    for name, protocol in own_protocols.items():
        others = {*RESERVED_NAMES, *PROTOCOLS, *own_protocols.keys() - {name}}
        if conflicts := [other for other in others if f"{name}_".lower().startswith(f"{other}_")]:
            raise InputError(
                f"surveys.{name}: the model has other variables that start with {conflicts[0]}. "
                "Choose another name."
            )
        for column in filter(re.compile(RESERVED_SUFFIXES).fullmatch, protocol.covariates):
            raise InputError(
                f"surveys.{name}: {name}_{column} is a variable of the model, so a covariate "
                f"cannot be named {column}. Rename the column."
            )
    protocols = {**PROTOCOLS, **own_protocols}
    variants = (specify_model(protocols, options, each, covariates) for each in (False, True))
    check_priors((each for variant in variants for each in variant.list_parameters()), options)


def _declare_covariates(covariates: CovariateScales, target: str) -> tuple[CovariateEffect, ...]:
    return tuple(
        CovariateEffect(
            name, _declare_coefficient(f"{name}_on_{target}", COVARIATE_PRIOR_SDS[target] / sd)
        )
        for name, (on, sd) in covariates.items()
        if target in on
    )


def _declare_coefficient(name: str, prior_sd: float | None) -> Parameter:
    if prior_sd is None:
        return Parameter(name)
    return Parameter(name, Prior.create("Normal", mu=0.0, sigma=float(prior_sd)))


def _specify_coefficient(
    name: str,
    options: ModelSettings,
    covariates: tuple[CovariateEffect, ...],
    is_slope: bool = False,
    is_dense: bool = False,
) -> CellCoefficient:
    sd_bcr, sd_cell = (
        declare_sd(f"{name}_{level}", HALF_NORMAL_SCALES[name]) for level in ("bcr", "cell")
    )
    mean = Parameter(f"mu_{name}")
    sd_surface = (
        declare_sd(f"{name}_surface", HALF_NORMAL_SCALES[name])
        if options.spatial == "surface"
        else None
    )
    return CellCoefficient(
        name,
        mean,
        sd_bcr,
        sd_cell,
        is_slope,
        options.spatial is True,
        is_dense,
        sd_surface,
        covariates,
    )


def _specify_trajectory(options: ModelSettings, n_coupled_modes: int | None) -> Iterator[FieldTerm]:
    order, is_curved = 2 if options.trajectory == "smooth" else 1, options.trajectory != "linear"
    sd_noise = declare_sd("gamma", HALF_NORMAL_SCALES["noise"])
    sd_range, sd_cell = (
        declare_sd(f"curve_{n}", HALF_NORMAL_SCALES["curve"]) for n in ("range", "cell")
    )
    sd_year = (
        declare_sd("year", HALF_NORMAL_SCALES["year"]) if options.shared_year_effects else None
    )
    if is_curved or sd_year:
        yield RangeTrajectory(order, sd_range if is_curved else None, sd_year)
    yield (
        CellCurves(order, sd_noise, sd_cell, n_coupled_modes)
        if is_curved
        else YearlyNoise(sd_noise)
    )


def _specify_observation_model(
    name: str,
    protocol: SurveyProtocol,
    options: ModelSettings,
    flocking: bool,
    shift: FootprintShift,
) -> ObservationModel:
    family = find_family(options.counts)
    field_terms: list[FieldTerm] = [shift] if protocol.has_long_routes else []
    if name != REFERENCE_SURVEY:
        field_terms.append(Intercept(Parameter(f"{name}_intercept")))
    if protocol.is_opportunistic and options.ebird_year_term:
        field_terms.append(YearEffect(Parameter(f"{name}_year", YEAR_EFFECT_PRIOR)))
    if protocol.has_cell_term or (protocol.is_opportunistic and options.ebird_cell_term):
        sd_cell = declare_sd(f"{name}_cell", HALF_NORMAL_SCALES["noise"])
        field_terms.append(UnitEffect(f"{name}_cell", sd_cell))
    if protocol.is_opportunistic and options.ebird_trend_term:
        sd_trend = declare_sd(f"{name}_trend", HALF_NORMAL_SCALES["beta"])
        field_terms.append(UnitEffect(f"{name}_trend", sd_trend, is_slope=True))
    if protocol.is_opportunistic and flocking:
        # Flock noise is itself overdispersion, and counts cannot tell two kinds apart.
        family = PoissonLognormal()
    coefficients = tuple(
        _declare_coefficient(f"{name}_{covariate}", protocol.prior_sds.get(covariate))
        for covariate in protocol.covariates
    )
    site = (protocol.site_column or "").removesuffix("_id")
    has_observers = "observer_id" in protocol.group_columns
    sd_group, sd_site = (
        declare_sd(f"{name}_{level}", HALF_NORMAL_SCALES["group"])
        for level in ("observer" if has_observers else site, site)
    )
    has_site_effects = options.route_effects and has_observers and site
    row_terms = (
        FixedEffects(f"{name}_coefficients", coefficients),
        GroupEffect(
            name,
            sd_group,
            protocol.is_opportunistic,
            sd_site if has_site_effects else None,
            protocol.has_long_routes,
        ),
    )
    return ObservationModel(name, ZeroInflated(family), tuple(field_terms), row_terms)
