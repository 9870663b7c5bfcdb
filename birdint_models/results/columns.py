"""Columns that several result tables share."""

from birdint_models.engine.step import Column

MODEL = Column("model", "varchar", "`bbs` or `joint`", "model in ('bbs', 'joint')")
CELL_ID = Column("cell_id", "bigint", "The grid cell or stratum")
CELL_PARAMETER = Column(
    "parameter",
    "varchar",
    "`alpha` (log of mean abundance), `mean_abundance`, `beta` (log trend) or `gamma` (one year)",
    "parameter in ('alpha', 'mean_abundance', 'beta', 'gamma')",
)
GAMMA_YEAR = Column(
    "year", "integer", "Null except for `gamma`", "(year is not null) = (parameter = 'gamma')"
)
REGION = (
    Column(
        "region_type",
        "varchar",
        "`range`, `bcr`, `state`, `stratum`, or a name from `[trends.regions]`",
    ),
    Column("region", "varchar", "`range`, the BCR's number, or the polygon's name"),
)
CONVERGED = Column("converged", "boolean", "False where the fit did not converge: do not use it")
BOTH_CONVERGED = Column("converged", "boolean", "False where either fit did not converge")
INTERVAL = (
    Column("q025", "double", "Lower end of the 95% credible interval"),
    Column("q50", "double", "Posterior median", "q50 between q025 and q975"),
    Column("q975", "double", "Upper end of the 95% credible interval"),
)


def declare_share_column(name: str, description: str) -> Column:
    return Column(name, "double", description, f"{name} between 0 and 1")


def declare_count_column(name: str, description: str) -> Column:
    return Column(name, "integer", description, f"{name} >= 0")
