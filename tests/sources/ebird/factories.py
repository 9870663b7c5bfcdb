"""Factories for synthetic eBird files, and a harness that runs steps on them."""

from pathlib import Path

import duckdb

from birdint_models.engine.manifests import read_manifest
from birdint_models.engine.materialize import materialize_with_dependencies
from birdint_models.engine.step import PartitionContext, sort_topologically
from birdint_models.settings import Settings
from birdint_models.simulation.ebird_files import OBSERVATION_COLUMNS, SAMPLING_COLUMNS
from birdint_models.sources.ebird.preflight import check_ebird
from birdint_models.sources.ebird.steps import EBIRD_CHECKLISTS, EBIRD_DETECTIONS
from birdint_models.species import Species

BOBWHITE = Species("Northern Bobwhite", "Colinus virginianus", (2890,))
ROBIN = Species("American Robin", "Turdus migratorius", (7610,))
COLUMN_BY_FIELD = {
    "guid": "GLOBAL UNIQUE IDENTIFIER",
    "category": "CATEGORY",
    "common": "COMMON NAME",
    "scientific": "SCIENTIFIC NAME",
    "subspecies": "SUBSPECIES SCIENTIFIC NAME",
    "count": "OBSERVATION COUNT",
    "country": "COUNTRY CODE",
    "state": "STATE CODE",
    "county": "COUNTY CODE",
    "locality": "LOCALITY",
    "latitude": "LATITUDE",
    "longitude": "LONGITUDE",
    "date": "OBSERVATION DATE",
    "time": "TIME OBSERVATIONS STARTED",
    "observer": "OBSERVER ID",
    "id": "SAMPLING EVENT IDENTIFIER",
    "protocol": "PROTOCOL NAME",
    "minutes": "DURATION MINUTES",
    "km": "EFFORT DISTANCE KM",
    "party": "NUMBER OBSERVERS",
    "complete": "ALL SPECIES REPORTED",
    "exotic": "EXOTIC CODE",
    "approved": "APPROVED",
    "reviewed": "REVIEWED",
    "group": "GROUP IDENTIFIER",
}
FIELD_BY_COLUMN = {column: field for field, column in COLUMN_BY_FIELD.items()} | {
    "PROTOCOL TYPE": "protocol"
}


def create_checklist(number, state="US-KS", **overrides):
    defaults = dict(latitude=38.5, longitude=-98.0, date="2015-06-10", time="06:00:00", minutes=30)
    defaults |= dict(protocol="Traveling", km=1.5, party=1, complete=1, observer="obsr7", group="")
    location = dict(country=state[:2], state=state, locality='Étang "du nord, 北')
    return dict(id=f"S{number}", **defaults, **location) | overrides


def create_record(checklist, count=1, species=BOBWHITE, **overrides):
    names = dict(common=species.name, scientific=species.scientific_name, category="species")
    return (
        checklist
        | names
        | dict(count=count, guid=f"URN:{checklist['id']}:{species.slug}")
        | overrides
    )


def format_lines(rows, header, end="\t\n"):
    fields = [FIELD_BY_COLUMN.get(name.upper()) for name in header]
    table = [header, *([str(row.get(field, "")) for field in fields] for row in rows)]
    return ["\t".join(row) + end for row in table]


def format_sampling_file(rows, header=SAMPLING_COLUMNS, end="\t\n"):
    return "".join(format_lines(rows, header, end)).encode()


def format_observation_file(rows, header=OBSERVATION_COLUMNS, end="\t\n"):
    return format_sampling_file(rows, header, end)


class Project:
    def __init__(self, directory: Path):
        self.directory, self.ebird_directory = directory, directory / "ebird"
        self.ebird_directory.mkdir(parents=True)

    def write_file(self, name, content):
        (self.ebird_directory / name).write_bytes(content)
        return self

    def write_download(self, checklists, records, stem="ebd_relMay-2024"):
        self.write_file(f"{stem}.txt", format_observation_file(records))
        return self.write_file(f"{stem}_sampling.txt", format_sampling_file(checklists))

    def create_partition(self, species=BOBWHITE, years=(2010, 2019), seed=1, **model):
        values = {
            "data": {"bbs": "bbs", "regions": "bcr.gpkg", "ebird": "ebird"},
            "study": {"species": [species.name], "years": years},
            "model": model,
            "sampler": {"seed": seed},
        }
        return PartitionContext(Settings.model_validate(values, context=self.directory), species)

    def run_preflight(self, species=BOBWHITE, **options):
        return check_ebird(self.create_partition(species, **options).settings, [species])

    def materialize_table(self, step, **options):
        partition = self.create_partition(**options)
        materialize_with_dependencies([step], partition)
        return duckdb.read_parquet(str(partition.get_path(step))).df()

    def get_checklists(self, **options):
        return self.materialize_table(EBIRD_CHECKLISTS, **options).set_index("checklist_id")

    def get_counts(self, **options):
        """Run the preflight, then return each detection's count, with X for null."""
        self.run_preflight(**options)
        rows = self.materialize_table(EBIRD_DETECTIONS, **options).set_index("checklist_id")[
            "count"
        ]
        return rows.astype(object).where(rows.notna(), "X").to_dict()

    def get_audit_rows(self):
        manifests = (
            read_manifest(step, self.create_partition())
            for step in sort_topologically([EBIRD_DETECTIONS])
        )
        return [row for manifest in manifests if manifest for row in manifest.audit_rows]

    def get_removed_counts(self):
        return {
            row.step: n_removed
            for row in self.get_audit_rows()
            if (n_removed := row.rows_in - row.rows_out)
        }
