"""The conditional trend test on a table, with groups, change points and their contrasts."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import get_args

import numpy as np
import pandas as pd

from birdint_models.conditional.estimates import Contrast, Form, Ratio, Trend, TrendTest
from birdint_models.conditional.integration import Distribution
from birdint_models.conditional.panel import Panel
from birdint_models.conditional.two_surveys import NO_DETECTIONS_MESSAGE, validate_counts
from birdint_models.errors import InputError, InsufficientDataError

MAX_CHANGE_POINTS = 5
MAX_GROUPS = 100
MAX_SPECIES = 1000
LABEL_COLUMNS = ("species", "group", "location", "observer")


def conditional_trends(
    table: pd.DataFrame,
    *,
    form: Form = "auto",
    change_points: Sequence[float] = (),
    control: str | None = None,
    seed: int = 1,
) -> TrendTest:
    """Estimate trends and contrasts, independently for each species and group.

    `table` has `location`, `time`, `count`, `effort`, and optionally the other `LABEL_COLUMNS`.
    Rows with the same unit and time are summed.
    """
    table = _validate_table(table)
    if form not in get_args(Form) or seed < 0:
        raise InputError(
            f"form must be one of {get_args(Form)} and seed non-negative; "
            f"got form={form!r}, seed={seed}."
        )
    if "species" not in table:
        return _analyze_species(table, form, change_points, control, seed)
    if (n_species := table["species"].nunique()) > MAX_SPECIES:
        raise InputError(
            f"`species` must have at most {MAX_SPECIES} values; got {n_species}. Split the table."
        )
    combined = TrendTest([], [], len(table), Counter())
    for name, rows in table.groupby(table["species"].astype("str")):
        try:
            result = _analyze_species(rows, form, change_points, control, seed)
        except InsufficientDataError as error:
            combined.species_left_out[name] = str(error)
            combined.rows_left_out.update({"species with too few data": len(rows)})
            continue
        except InputError as error:
            raise InputError(f"species {name!r}: {error}") from None
        combined.trends.extend(replace(trend, species=name) for trend in result.trends)
        combined.contrasts.extend(replace(contrast, species=name) for contrast in result.contrasts)
        combined.rows_left_out.update(result.rows_left_out)
    if not combined.trends:
        reason = next(iter(combined.species_left_out.values()), NO_DETECTIONS_MESSAGE)
        raise InsufficientDataError(f"no species has a result: {reason}")
    return replace(combined, rows_left_out=dict(combined.rows_left_out))


def _analyze_species(
    table: pd.DataFrame, form: Form, change_points: Sequence[float], control: str | None, seed: int
) -> TrendTest:
    table = table.assign(group=table["group"].astype("str") if "group" in table else "")
    groups = sorted(table["group"].unique())
    if len(groups) > MAX_GROUPS:
        raise InputError(
            f"`group` must have at most {MAX_GROUPS} values; got {len(groups)}. Merge groups."
        )
    if control is not None and (control not in groups or len(groups) < 2):
        raise InputError(
            f"the control {control!r} must be one of two or more values in the `group` column, "
            f"which has {[group for group in groups if group]}."
        )
    surveys, rows_left_out = _select_informative_surveys(table)
    period_edges = _compute_period_edges(table.loc[table["effort"] > 0, "time"], change_points)
    rng = np.random.default_rng(seed)
    trends, draws = [], {}
    for group in groups:
        panel_rows = surveys[surveys["group"] == group]
        try:
            if panel_rows.empty:
                raise InsufficientDataError(NO_DETECTIONS_MESSAGE)
            panel = Panel(panel_rows, period_edges)
            posterior = panel.compute_posterior(form, rng)
        except InsufficientDataError as error:
            raise InsufficientDataError(
                f"group {group!r}: {error}" if group else str(error)
            ) from None
        draws[group] = posterior.draws
        sample_sizes = len(panel.totals), int(panel.totals.sum())
        for (start, end), rate in zip(
            pairwise(period_edges.tolist()), posterior.rates, strict=True
        ):
            ratios = Ratio.from_log_ratio(rate, end - start), Ratio.from_log_ratio(rate)
            details = posterior.concentration, posterior.form
            trends.append(Trend(group, start, end, *ratios, *sample_sizes, *details))
    return TrendTest(
        trends, list(_compute_contrasts(draws, period_edges, control)), len(table), rows_left_out
    )


def _validate_table(table: pd.DataFrame) -> pd.DataFrame:
    for column in ("location", "time", "count", "effort"):
        if column not in table:
            raise InputError(f"no `{column}` column. Add or rename one.")
    index_name, index_labels = table.index.name or "row", table.index.to_numpy()
    for column in table.columns.intersection([*LABEL_COLUMNS, "time"]):
        if table[column].isna().any():
            label = index_labels[table[column].isna()][0]
            raise InputError(f"{index_name} {label}: `{column}` is blank. Fill it in on every row.")
    for column in ("time", "count", "effort"):
        values = pd.to_numeric(table[column], errors="coerce").astype(float)
        if (is_invalid := ~np.isfinite(values) & table[column].notna()).any():
            raise InputError(
                f"{index_name} {index_labels[is_invalid][0]}: `{column}` must be a finite number; "
                f"got {table[column][is_invalid].iloc[0]}."
            )
        table = table.assign(**{column: values})
    validate_counts(table["count"].to_numpy(), table["effort"].to_numpy(), index_name, index_labels)
    if (is_duplicate := table.duplicated().to_numpy()).any():
        examples = ", ".join(map(str, index_labels[is_duplicate][:10]))
        raise InputError(
            f"{index_name} {examples}: identical to an earlier row ({is_duplicate.sum():,} in "
            "total). Remove duplicates, or add a column such as `visit` to distinguish repeat "
            "surveys."
        )
    return table


def _select_informative_surveys(table: pd.DataFrame) -> tuple[pd.DataFrame, dict[str, int]]:
    """Aggregate by unit and time, keeping units with a detection and two or more times.

    Also returns the number of excluded rows by reason.
    """
    rows = table[table["effort"] > 0]
    keys = [column for column in ("group", "location", "observer") if column in rows]
    surveys = (
        rows.assign(unit=rows.groupby(keys).ngroup(), n_rows=1)
        .groupby(["group", "unit", "time"], as_index=False)[["count", "effort", "n_rows"]]
        .sum()
    )
    by_unit = surveys.groupby("unit")["count"]
    is_repeated, has_birds = by_unit.transform("size") > 1, by_unit.transform("sum") > 0
    rows_left_out = {
        "no effort": len(table) - len(rows),
        "unit surveyed at one time only": int(surveys["n_rows"][~is_repeated].sum()),
        "unit with no detections": int(surveys["n_rows"][is_repeated & ~has_birds].sum()),
    }
    return surveys[is_repeated & has_birds], rows_left_out


def _compute_period_edges(time: pd.Series, change_points: Sequence[float]) -> np.ndarray:
    if time.nunique() < 2:
        raise InsufficientDataError(
            "a trend needs effort at two times or more. Add a second survey."
        )
    if len(set(change_points)) > MAX_CHANGE_POINTS:
        raise InputError(
            f"at most {MAX_CHANGE_POINTS} change points are allowed; got {len(set(change_points))}."
        )
    for change_point in change_points:
        if not time.min() < change_point < time.max():
            raise InputError(
                f"change point {change_point:g} must lie between the first time, {time.min():g}, "
                f"and the last, {time.max():g}."
            )
    return np.array([time.min(), *sorted(set(change_points)), time.max()], float)


def _compute_contrasts(
    draws: dict[str, np.ndarray], period_edges: np.ndarray, control: str | None
) -> Iterator[Contrast]:
    def summarize_ratio(difference: np.ndarray) -> Ratio:
        return Ratio.from_log_ratio(Distribution.from_samples(difference))

    for group, rates in draws.items():
        control_differences = (
            rates - draws[control] if control is not None and group != control else None
        )
        for period, (start, end) in enumerate(pairwise(period_edges.tolist())):
            key = group, start, end
            if period:
                yield Contrast(
                    "change", *key, summarize_ratio(rates[:, period] - rates[:, period - 1])
                )
            if control_differences is not None:
                yield Contrast("control", *key, summarize_ratio(control_differences[:, period]))
            if control_differences is not None and period:
                yield Contrast(
                    "baci",
                    *key,
                    summarize_ratio(
                        control_differences[:, period] - control_differences[:, period - 1]
                    ),
                )
