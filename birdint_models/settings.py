"""The contents of `birdint.toml`."""

import difflib
import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from birdint_models.errors import InputError
from birdint_models.seasons import BBS_SEASON, describe_season, list_season_days

Method = Literal["robust", "paper"]
HoldOutScheme = Literal["routes", "blocks", "years"]
MAX_GENERATION_YEARS = 50
ALL_SPECIES = ("all",)
USE_FORWARD_SLASHES = 'write paths with forward slashes, as in "raw/bbs", not backslashes'


def _resolve_relative_path(path: Path, info: ValidationInfo) -> Path:
    # TOML reads the backslash in "raw\bbs" as the start of a control character.
    if re.search(r"[\x00-\x1f]", str(path)) or (os.sep == "/" and "\\" in str(path)):
        raise ValueError(USE_FORWARD_SLASHES)
    return ((info.context or Path.cwd()) / path.expanduser()).resolve()


SettingsPath = Annotated[Path, AfterValidator(_resolve_relative_path)]


def _parse_area(area: Any, info: ValidationInfo) -> tuple[str, ...] | Path | None:
    if area is None:
        return None
    codes = area if isinstance(area, list | tuple) else [area]
    if codes and all(re.fullmatch(r"(?i)\s*[a-z]{2}-[a-z0-9]{2,3}\s*", str(c)) for c in codes):
        return tuple(sorted({code.strip().upper() for code in codes}))
    if not isinstance(area, str | Path):
        raise ValueError(
            f'must be ISO 3166-2 codes, such as ["US-CT", "CA-ON"], or a file\'s path; got {area}'
        )
    return _resolve_relative_path(Path(area), info)


def _check_season(season: tuple[str, str]) -> tuple[str, str]:
    if set(list_season_days(season)).isdisjoint(list_season_days(BBS_SEASON)):
        raise ValueError(
            f"{describe_season(season)} does not overlap the BBS's season "
            f"({describe_season(BBS_SEASON)}), so a joint fit would mix different populations"
        )
    return season


def check_name(name: str) -> str:
    if not re.fullmatch(r"[^\W\d_][\w -]{0,39}(?<! )", name):
        raise ValueError(
            "a name must start with a letter, and have up to 40 letters, digits, spaces, _ or -"
        )
    return name


def _parse_all(species: Any) -> Any:
    if not isinstance(species, str):
        return species
    if species.strip().lower() != "all":
        raise ValueError('must be a list in square brackets, or "all"')
    return ALL_SPECIES


def _wrap_in_list(value: Any) -> Any:
    return [value] if isinstance(value, str | int) else value


Name = Annotated[str, AfterValidator(check_name)]  # becomes a part of parameters' names
Strings = Annotated[tuple[str, ...], BeforeValidator(_wrap_in_list)]
Season = Annotated[tuple[str, str], AfterValidator(_check_season)]
DurationLimit = Annotated[float, Field(gt=0, le=1440)]
DistanceLimit = Annotated[float, Field(gt=0, le=500)]
ObserverLimit = Annotated[int, Field(ge=2, le=500)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, validate_default=True)

    @model_validator(mode="before")
    @classmethod
    def _reject_unknown_keys(cls, values: Any) -> Any:
        for key in values if isinstance(values, dict) else ():
            if key not in cls.model_fields:
                similar = difflib.get_close_matches(key.lower(), cls.model_fields, n=1)
                known = ", ".join(cls.model_fields)
                hint = f"did you mean {similar[0]}?" if similar else f"the known ones are {known}"
                raise ValueError(f"unknown setting {key}; {hint}")
        return values


class DataSettings(Section):
    bbs: SettingsPath
    regions: SettingsPath
    ebird: SettingsPath | None = None
    sgs: SettingsPath | None = None
    states: SettingsPath | None = None
    groups: SettingsPath | None = None
    generations: SettingsPath | None = None
    bbs_release: int | None = Field(default=None, ge=1967, le=2101)  # else inferred from its runs
    simulated: tuple[Literal["bbs", "ebird"], ...] = ()  # for which no release is cited
    region_column: str | None = None
    regions_layer: str | None = None
    sgs_columns: dict[str, str] = {}
    # For an extract of some species: what a state with runs but no count rows stands for.
    bbs_states_without_counts: Literal["zero", "drop"] | None = None


class PolygonSettings(Section):
    file: SettingsPath
    column: str  # holds each polygon's name
    layer: str | None = None


class StudySettings(Section):
    species: Annotated[tuple[str | int, ...], Field(min_length=1), BeforeValidator(_parse_all)]
    years: tuple[int, int]
    method: Method = "robust"
    cell_size_m: int = Field(default=111_000, ge=100)
    area: Annotated[tuple[str, ...] | Path | None, BeforeValidator(_parse_area)] = None
    strata: PolygonSettings | None = None  # in place of grid cells

    @property
    def has_all_species(self) -> bool:
        return self.species == ALL_SPECIES

    @property
    def has_own_area(self) -> bool:
        return bool(self.area or self.strata)

    @model_validator(mode="after")
    def _check_years(self) -> Self:
        if not 1966 <= self.years[0] < self.years[1] <= 2100:
            raise ValueError("years must be [first, last], from 1966 on, with first before last")
        return self


class RangeSettings(Section):
    """An occurrence is a cell and year with a detection in any source."""

    min_occurrences: int = Field(default=2, ge=1)
    vagrant_share: float = Field(default=0.01, ge=0, le=1)  # of the species' occurrences
    vagrant_occupancy: float = Field(
        default=0.05, ge=0, le=1
    )  # of the BCR's surveyed cells and years
    max_snap_km: float = Field(default=110, ge=0)  # from an offshore survey to the nearest region


class EbirdSettings(Section):
    """A checklist must be strictly below each limit."""

    season: Season = ("06-01", "07-31")
    max_duration_min: DurationLimit = 300
    max_distance_km: DistanceLimit = 5
    max_observers: ObserverLimit = 10


class SpeciesSettings(Section):
    """None leaves the choice to the species: Canada Goose flocks, and woodcock use their survey."""

    flocking: bool | None = None
    use_sgs: bool | None = None
    ebird_name: str | tuple[str, ...] | None = None
    include_bcrs: tuple[int, ...] = ()
    exclude_bcrs: tuple[int, ...] = ()
    generation_years: float | None = Field(default=None, gt=0, le=MAX_GENERATION_YEARS)
    season: Season | None = None
    max_duration_min: DurationLimit | None = None
    max_distance_km: DistanceLimit | None = None
    max_observers: ObserverLimit | None = None

    def dump_ebird_limits(self) -> dict[str, Any]:
        return self.model_dump(include=set(EbirdSettings.model_fields), exclude_none=True)


class SurveySettings(Section):
    """A table of counts of the user's own."""

    file: SettingsPath
    visits: SettingsPath | None = None  # lists every visit, so that `file` needs no zeros
    effort: str | None = None  # a column that the rate is proportional to
    covariates: Strings = ()
    columns: dict[str, Strings] = {}  # the files' headings, by Birdint's name for the column
    species_names: dict[str, str] = {}  # the BBS's names, by the file's
    repeated_rows: Literal["sum", "visits"] | None = None
    zeros: Literal["implied", "written"] = "implied"
    credit: str | None = None


class CovariateSettings(Section):
    file: SettingsPath
    on: Annotated[
        tuple[Literal["abundance", "trend"], ...],
        BeforeValidator(_wrap_in_list),
        Field(min_length=1),
    ] = ("abundance",)
    classes: Annotated[tuple[int, ...], BeforeValidator(_wrap_in_list)] = ()  # to take the share of
    band: int | None = Field(default=None, ge=1)
    first_year: int | None = Field(default=None, ge=1900, le=2100)  # of a raster's first band
    nearest_year: bool = False  # for a year that the file lacks
    credit: str | None = None


class PriorSettings(BaseModel):
    """A PyMC distribution. The other keys are its arguments."""

    model_config = ConfigDict(extra="allow", frozen=True)
    __pydantic_extra__: dict[str, Annotated[float, Field(allow_inf_nan=False)]]
    distribution: str


class ModelSettings(Section):
    """The defaults are the `robust` method."""

    counts: str = "power_negative_binomial"  # the name of a `CountFamily`
    trajectory: Literal["linear", "smooth", "first_difference"] = "smooth"
    shared_year_effects: bool = True
    spatial: bool | Literal["surface"] = "surface"
    route_effects: bool = True
    route_footprints: bool = True
    variance_prior: Literal["inverse_gamma", "half_normal"] = "half_normal"
    ebird_year_term: bool = True
    ebird_cell_term: bool = True
    ebird_trend_term: bool = True
    subsampling: Literal["paper", "keep_rate", "conditional", "none"] = "keep_rate"
    drop_bbs_stops: bool = True
    drop_escapees: bool = True
    drop_unapproved: bool = True
    drop_water_routes: bool = True
    priors: dict[str, PriorSettings] = {}  # by parameter

    def dump_equations(self) -> dict[str, Any]:
        """The options that change the model itself; the others select its rows."""
        return {
            name: value
            for name, value in self.model_dump().items()
            if name != "subsampling" and not name.startswith("drop_")
        }


PAPER_MODEL = ModelSettings(
    counts="poisson",
    trajectory="linear",
    shared_year_effects=False,
    spatial=False,
    route_effects=False,
    route_footprints=False,
    variance_prior="inverse_gamma",
    ebird_year_term=False,
    ebird_cell_term=False,
    ebird_trend_term=False,
    subsampling="paper",
    drop_bbs_stops=False,
    drop_escapees=False,
    drop_unapproved=False,
    drop_water_routes=False,
)


class SamplerSettings(Section):
    seed: int = Field(default=1, ge=0, lt=2**32)
    chains: int = Field(default=2, ge=2, le=64)
    draws: int = Field(default=600, ge=100)
    max_draws: int = Field(default=8000, ge=100)
    backend: Literal["birdint", "numpyro"] = "birdint"


class ChecksSettings(Section):
    cross_validation_folds: Literal[0, 2, 3, 4, 5, 6, 7, 8, 9, 10] = 0
    cross_validation_scheme: HoldOutScheme = "routes"


class TrendSettings(Section):
    periods: tuple[tuple[int, int], ...] = ()  # besides the whole study
    regions: dict[str, PolygonSettings] = {}  # by `region_type`, besides the range and its BCRs


class DuckDBSettings(Section):
    memory_limit: str = Field(default="2GB", pattern=r"(?i)^[1-9][0-9]*(\.[0-9]+)? ?[MGT]i?B$")
    threads: int | None = Field(default=None, ge=1, le=1024)


class OutputSettings(Section):
    dir: SettingsPath = Path("output")
    note: str = ""  # shown at the top of each report page, and in exports


class Settings(Section):
    data: DataSettings
    study: StudySettings
    species: dict[str, SpeciesSettings] = {}
    ebird: EbirdSettings = EbirdSettings()
    surveys: dict[Name, SurveySettings] = {}
    covariates: dict[Name, CovariateSettings] = {}
    groups: dict[str, Annotated[tuple[str | int, ...], Field(min_length=1)]] = {}
    ranges: RangeSettings = RangeSettings()
    model: ModelSettings = ModelSettings()
    sampler: SamplerSettings = SamplerSettings()
    checks: ChecksSettings = ChecksSettings()
    trends: TrendSettings = TrendSettings()
    duckdb: DuckDBSettings = DuckDBSettings()
    output: OutputSettings = Field(default_factory=dict)  # type: ignore[assignment]

    def list_ebird_limits(self) -> list[EbirdSettings]:
        """The study's, and those of each [species] section."""
        overrides = (options.dump_ebird_limits() for options in self.species.values())
        return [self.ebird, *(self.ebird.model_copy(update=each) for each in overrides)]

    @model_validator(mode="after")
    def _check_output_directory(self) -> Self:
        for directory in (self.data.bbs, self.data.ebird):
            if directory and self.output.dir.is_relative_to(directory):
                raise ValueError(
                    f"output.dir is inside {directory}; give downloads their own directory"
                )
        return self

    @model_validator(mode="before")
    @classmethod
    def _apply_method_defaults(cls, values: Any) -> Any:
        match values:
            case {"study": {"method": "paper"}} if isinstance(values.get("model", {}), dict):
                return values | {"model": PAPER_MODEL.model_dump() | values.get("model", {})}
        return values


def load_settings(path: Path) -> Settings:
    try:
        text = path.read_text(encoding="utf-8-sig")
        return Settings.model_validate(tomllib.loads(text), context=path.resolve().parent)
    except FileNotFoundError:
        raise InputError(f"{path}: no such settings file. `birdint init` writes one.") from None
    except OSError as error:
        raise InputError(f"{path}: cannot be read as a settings file: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text. Save it again as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f"{path}: not valid TOML: {error}{_suggest_toml_fix(text, error)}"
        ) from None
    except ValidationError as error:
        raise InputError(
            f"{path}: {'; '.join(map(_format_validation_error, error.errors()))}"
        ) from None


def _suggest_toml_fix(text: str, error: tomllib.TOMLDecodeError) -> str:
    line_match = re.search(r"at line (\d+)", str(error))
    line = text.split("\n")[int(line_match[1]) - 1 if line_match else -1].strip()[:200]
    if "\x00" in line:
        return ". Save it again as UTF-8."
    if "\\" in line:
        return f" in `{line}`: {USE_FORWARD_SLASHES}."
    if re.search("[\u2018\u2019\u201c\u201d]", line):
        return f" in `{line}`: use straight quotes, not curly ones."
    return f" in `{line}`." if line else "."


def _format_validation_error(error: Mapping[str, Any]) -> str:
    messages = {
        "missing": "is required",
        "tuple_type": "must be a list in square brackets",
        "model_type": "must be a [section]",
        "path_type": "must be a path in quotes",
    }
    message = messages.get(error["type"]) or error["msg"].removeprefix("Value error, ")
    return f"{'.'.join(map(str, error['loc'])) or 'top level'}: {message}"
