"""The taxa of each source that are counted as a study species."""

from birdint_models.engine.step import SPECIES, BuildContext, Column, Step
from birdint_models.inputs import BBS_RELEASE, SPECIES_TAXONOMY
from birdint_models.sources.bbs.species_list import SpeciesList
from birdint_models.sources.bbs.staging import BBS_COUNT_ROWS
from birdint_models.sources.ebird.steps import EBIRD_SPECIES_TAXA


def _build_species_taxa(build: BuildContext) -> None:
    entries = SpeciesList(build.partition.settings.data.bbs).entries
    taxa = [
        entries.get(code, build.partition.species) for code in build.partition.species.aou_codes
    ]
    build.write_sql(
        common_names=[taxon.name for taxon in taxa],
        scientific_names=[taxon.scientific_name for taxon in taxa],
    )


SPECIES_TAXA = Step(
    name="species_taxa",
    group="results",
    description="One row per species, source and taxon that was counted for it.",
    columns=(
        SPECIES,
        Column("source", "varchar", "`bbs` or `ebird`"),
        Column("aou", "integer", "The BBS's number for the taxon; null for eBird"),
        Column("common_name", "varchar", "English name in that source"),
        Column("scientific_name", "varchar", "Scientific name in that source"),
        Column(
            "n_rows",
            "bigint",
            "Its rows in any year, before filters; eBird's in the scanned months",
        ),
    ),
    key=("source", "aou", "common_name", "scientific_name"),
    dependencies=(BBS_COUNT_ROWS, EBIRD_SPECIES_TAXA),
    per_species=True,
    is_published=True,
    may_be_empty=True,
    inputs=(BBS_RELEASE, SPECIES_TAXONOMY),
    build=_build_species_taxa,
)
