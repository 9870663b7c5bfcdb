"""Summarises the tasks' results, beside the agencies' published indices and trends."""

import numpy as np
import pandas as pd

from benchmarks.validation.species import LONG_YEARS
from birdint_models import compare_scores

GROUP = ["task", "candidate"]
WELL_SURVEYED_ROUTES = 500  # with a detection in the last ten years
MIN_CELLS = 5  # with data, for a region's trend to be compared


def format_report(results, baseline, published_directory):
    """`results` holds pairs of a table's name and one species' rows of it."""
    names = {name for name, _ in results}
    tables = {name: pd.concat(rows for n, rows in results if n == name) for name in names}
    sections = {"Failures": tables.get("failures", pd.DataFrame())}
    if "scores" in tables:
        gains = compare_candidates(tables["scores"], baseline)
        sections[f"Gain in held-out log score a run, over {baseline}"] = summarise_gains(gains)
        sections["By species"] = gains.set_index([*GROUP, "species"])
    if "trends" in tables:
        cws = pd.read_parquet(published_directory / "cws-annual-indices.parquet")
        usgs = pd.read_parquet(published_directory / "usgs-trends-1966-2019.parquet")
        trends = tables["trends"].query("converged and n_cells >= @MIN_CELLS")
        with_cws, with_usgs = add_cws_trends(trends, cws), add_usgs_trends(trends, usgs)
        sections["Fits"] = summarise_fits(tables["diagnostics"], tables["checks"])
        sections["Trends less CWS's, in points a year"] = summarise_gaps(with_cws)
        sections["State trends less USGS's for 1966-2019"] = summarise_usgs_gaps(with_usgs)
        if "reference" in trends:
            converged = add_usgs_trends(tables["trends"].query("converged"), usgs)
            sections["State trends less those of fixed effects"] = summarise_reference_gaps(
                converged
            )
        sections["Ten largest gaps to USGS"] = with_usgs.loc[
            with_usgs["gap"].abs().nlargest(10).index,
            ["candidate", "species", "region", "n_cells", "trend_pct_per_year", "published"],
        ]
    if len(tables.get("indices", ())):
        correlations = correlate_yearly_changes(tables["indices"].query("converged"), cws)
        fits = tables["diagnostics"].join(correlations.rename("correlation"), [*GROUP, "species"])
        fits["is_well_surveyed"] = fits["n_detection_routes"] >= WELL_SURVEYED_ROUTES
        sections["Correlation of yearly changes with CWS's"] = fits.groupby(
            [*GROUP, "is_well_surveyed"]
        )["correlation"].agg(["size", "min", "median"])
        whole = (
            with_cws.query("region_type == 'range'")
            .sort_values("span")
            .groupby([*GROUP, "species"])
            .tail(1)
        )
        sections["Each fit and its range trend"] = fits.drop(columns="problems").merge(
            whole[[*GROUP, "species", "trend_pct_per_year", "q025", "q975", "published"]], "left"
        )
    return "\n\n".join(
        f"## {title}\n\n{table.round(4).to_string()}"
        for title, table in sections.items()
        if len(table)
    )


def compare_candidates(scores, baseline):
    rows = []
    for (task, species), of_task in scores.groupby(["task", "species"]):
        by_candidate = dict(iter(of_task.groupby("candidate")))
        reference = by_candidate.pop(baseline, None)
        for candidate, own in by_candidate.items() if reference is not None else ():
            labels = {"task": task, "candidate": candidate, "species": species}
            rows.append(labels | compare_scores(own, reference)._asdict())
    return pd.DataFrame(rows, columns=[*GROUP, "species", "gain", "standard_error", "n_runs"])


def summarise_gains(gains):
    return gains.groupby(GROUP)["gain"].agg(
        n_species="size",
        median="median",
        mean="mean",
        se_over_species="sem",
        share_better=lambda g: (g > 0).mean(),
    )


def summarise_fits(diagnostics, checks):
    inside = ~checks.groupby([*GROUP, "species"])["is_outside"].any()
    passes = ~checks.groupby([*GROUP, "species"])["is_misfit"].any()
    return (
        diagnostics.groupby(GROUP)
        .agg(
            n_species=("converged", "size"),
            converged=("converged", "sum"),
            median_seconds=("seconds", "median"),
            mean_seconds=("seconds", "mean"),
        )
        .assign(no_misfit=passes.groupby(GROUP).sum(), none_outside=inside.groupby(GROUP).sum())
    )


def name_cws_region(row):
    names = {"range": "Continental", "bcr": f"BCR_{row.region}", "state": row.state_code}
    return names[row.region_type]


def add_cws_trends(trends, cws):
    """The least-squares slope of CWS's log index over each trend's own years."""
    log_indices = {
        key: np.log(rows.set_index("year")["index"]) for key, rows in cws.groupby(["aou", "region"])
    }

    def compute_slope(row):
        years = np.arange(row.start_year, row.end_year + 1)
        log_index = log_indices.get((row.aou, name_cws_region(row)), pd.Series()).reindex(years)
        if log_index.isna().any():
            return np.nan
        return 100 * np.expm1(np.polyfit(years, log_index, 1)[0])

    return _add_gaps(trends.assign(published=list(map(compute_slope, trends.itertuples()))))


def add_usgs_trends(trends, usgs):
    """USGS's trend is the mean yearly change between the end years, so that is compared too."""
    names = {"AOU": "aou", "Region Name": "region", "Trend": "published"}
    span = trends["end_year"] - trends["start_year"]
    states = trends[(span >= LONG_YEARS[1] - LONG_YEARS[0]) & (trends["region_type"] == "state")]
    states = _add_gaps(states.merge(usgs[list(names)].rename(columns=names)))
    end_point = 100 * ((1 + states["end_point_change_pct"] / 100) ** (1 / states["span"]) - 1)
    return states.assign(end_point=end_point, end_point_gap=end_point - states["published"])


def summarise_reference_gaps(trends):
    trends = trends.dropna(subset="reference").set_index(GROUP)
    gaps = trends[["trend_pct_per_year", "end_point", "published"]].sub(trends["reference"], axis=0)
    return gaps.groupby(GROUP).agg(["size", "mean", "sem"])


def summarise_usgs_gaps(trends):
    by_direction = trends.assign(published=np.where(trends["published"] < 0, "decline", "increase"))
    return (
        pd.concat([trends.assign(published="any"), by_direction])
        .groupby([*GROUP, "published"])
        .agg(
            n_trends=("gap", "size"),
            median_absolute=("gap", lambda gaps: gaps.abs().median()),
            mean=("gap", "mean"),
            share_lower=("gap", lambda gaps: (gaps < 0).mean()),
            share_inside=("is_inside", "mean"),
            end_point_mean=("end_point_gap", "mean"),
        )
    )


def _add_gaps(trends):
    trends = trends.dropna(subset="published", ignore_index=True)
    return trends.assign(
        gap=trends["trend_pct_per_year"] - trends["published"],
        is_inside=trends["published"].between(trends["q025"], trends["q975"]),
        span=trends["end_year"] - trends["start_year"],
    )


def summarise_gaps(trends):
    return trends.groupby([*GROUP, "region_type", "span"]).agg(
        n_trends=("gap", "size"),
        median_absolute=("gap", lambda gaps: gaps.abs().median()),
        mean=("gap", "mean"),
        share_inside=("is_inside", "mean"),
    )


def correlate_yearly_changes(indices, cws):
    published = cws.query("region == 'Continental'")[["aou", "year", "index"]]
    by_fit = indices.merge(published).sort_values("year").groupby([*GROUP, "species"])
    return by_fit[["q50", "index"]].apply(lambda rows: np.log(rows).diff().corr().iloc[0, 1])
