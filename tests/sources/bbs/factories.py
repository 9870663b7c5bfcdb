"""Factories for a small synthetic BBS release, and a harness that runs steps on it."""

import io
import zipfile
from dataclasses import dataclass, field

import duckdb
import geopandas
import shapely

from birdint_models.engine.manifests import read_manifest
from birdint_models.engine.materialize import materialize_with_dependencies
from birdint_models.engine.step import PartitionContext, sort_topologically
from birdint_models.geography.grid import CRS, unproject_points
from birdint_models.settings import Settings
from birdint_models.sources.bbs.species_list import resolve_species

CELL_SIZE_M = 111_000
BOBWHITE, ROBIN = 2890, 7610
SPECIES = [
    (2890, "Northern Bobwhite", "Colinus", "virginianus"),
    (7610, "American Robin", "Turdus", "migratorius"),
    (1720, "Canada Goose", "Branta", "canadensis"),
    (2280, "American Woodcock", "Scolopax", "minor"),
    (4880, "American Crow", "Corvus", "brachyrhynchos"),
    (4123, "(unid. Red/Yellow Shafted) Northern Flicker", "Colaptes", "auratus"),
    (4120, "(Yellow-shafted Flicker) Northern Flicker", "Colaptes", "auratus auratus"),
    (4130, "(Red-shafted Flicker) Northern Flicker", "Colaptes", "auratus cafer"),
    (5010, "Eastern Meadowlark", "Sturnella", "magna"),
    (5011, "Western Meadowlark", "Sturnella", "neglecta"),
    (5460, "Baird's Sparrow", "Centronyx", "bairdii"),
]
ROUTES_HEADER = "CountryNum,StateNum,Route,RouteName,Active,Latitude,Longitude,Stratum,BCR"
RUNS_HEADER = "RouteDataID,CountryNum,StateNum,Route,RPID,Year,Month,Day,ObsN,TotalSpp,RunType"
KEY_HEADER = "RouteDataID,CountryNum,StateNum,Route,RPID,Year,AOU"
COUNTS_HEADER = f"{KEY_HEADER},Count10,StopTotal,SpeciesTotal"
STOPS_HEADER = KEY_HEADER + "".join(f",Stop{n}" for n in range(1, 51))


@dataclass
class BbsRun:
    state: int
    route: int
    year: int
    birds: dict = field(default_factory=dict)
    observer: int = 1
    run_type: int = 1
    protocol: int = 101
    n_species: int | None = None

    def format_key(self):
        return f"1,840,{self.state:02},{self.route:03},{self.protocol},{self.year}"

    def format_weather_line(self):
        n_species = len(self.birds) if self.n_species is None else self.n_species
        return f"{self.format_key()},6   ,9   ,   {self.observer},{n_species}  ,{self.run_type}"


def create_default_runs():
    """Two states with the same route numbers. Bobwhite are found in even years."""
    return [
        BbsRun(
            state,
            route,
            year,
            {ROBIN: 20} | ({BOBWHITE: state + route} if year % 2 == 0 else {}),
            observer=state * 10 + route,
        )
        for state in (1, 2)
        for route in (1, 2)
        for year in range(2010, 2014)
    ]


def compute_route_position(state, route):
    """The centre of the cell in column `state` and row `route`."""
    longitude, latitude = unproject_points((state + 0.5) * CELL_SIZE_M, (route + 0.5) * CELL_SIZE_M)
    return float(latitude), float(longitude)


def encode_lines(header, lines):
    return "\r\n".join([header, *lines, ""]).encode("latin-1")


def format_species_csv(species=SPECIES):
    header = "Seq,AOU,English_Common_Name,French_Common_Name,Order,Family,Genus,Species"
    lines = [
        f"1,{code},{name},Bécasse,O,F,{genus},{epithet}" for code, name, genus, epithet in species
    ]
    return "\r\n".join([header, *lines]).encode("utf-8-sig")


def format_species_txt():
    widths = (6, 5, 50, 50, 30, 30)
    rows = [
        ("Seq", "AOU", "English_Common_Name", "French_Common_Name", "Genus", "Species"),
        ["-" * width for width in widths],
        *(
            ("1", f"{code:05}", name, "Bécasse à é", *scientific_name)
            for code, name, *scientific_name in SPECIES
        ),
    ]
    lines = [" ".join(map(str.ljust, row, widths, strict=True)) for row in rows]
    return encode_lines("Created by SQL\r\n \r\nAOU = Unique species identification number", lines)


def create_release_files(runs):
    """Return the contents of an extracted release, by path."""
    routes = sorted({(run.state, run.route) for run in runs})
    files = {
        "Routes.csv": encode_lines(
            ROUTES_HEADER,
            [
                "840,{},{},CÔTE,1,{}  ,{} ,1,1".format(*route, *compute_route_position(*route))
                for route in routes
            ],
        ),
        "Weather.csv": encode_lines(RUNS_HEADER, [run.format_weather_line() for run in runs]),
        "SpeciesList.csv": format_species_csv(),
    }
    for state in {run.state for run in runs}:
        files[f"States/State{state}.csv"] = encode_lines(
            COUNTS_HEADER,
            [
                f"{run.format_key()},{code:05},NULL,1 ,{count}   "
                for run in runs
                for code, count in run.birds.items()
                if run.state == state
            ],
        )
    return files


def format_fifty_stop_csv(runs):
    lines = [
        f"{run.format_key()},{code:05},{count - 1}   {',0' * 48},1"
        for run in runs
        for code, count in run.birds.items()
    ]
    return encode_lines(STOPS_HEADER, lines)


def create_zip(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def create_strip_regions(n=3):
    """BCR k is column k of the grid, five cells tall."""
    boxes = [
        shapely.box(k * CELL_SIZE_M, 0, (k + 1) * CELL_SIZE_M, 5 * CELL_SIZE_M)
        for k in range(1, n + 1)
    ]
    return geopandas.GeoDataFrame({"BCR": range(1, n + 1)}, geometry=boxes, crs=CRS)


class StudyHarness:
    def __init__(
        self, directory, files, species="Northern Bobwhite", years=(2010, 2013), **sections
    ):
        for name, content in files.items():
            (directory / "bbs" / name).parent.mkdir(parents=True, exist_ok=True)
            (directory / "bbs" / name).write_bytes(content)
        create_strip_regions().to_file(directory / "bcr.gpkg")
        values = {
            "data": {"bbs": "bbs", "regions": "bcr.gpkg"} | sections.pop("data", {}),
            "study": {"species": species if isinstance(species, list) else [species]}
            | {"years": years},
            "species": sections.pop("options", {}),
        }
        self.settings = Settings.model_validate(values | sections, context=directory)

    @property
    def partition(self):
        return PartitionContext(self.settings, resolve_species(self.settings)[0])

    def table(self, step):
        return materialize_table(step, self.partition)

    def audit(self, step, source):
        """Return (rows_in, rows_out) for each filter of a built step and its dependencies."""
        manifests = (
            read_manifest(dependency, self.partition) for dependency in sort_topologically([step])
        )
        rows = [row for manifest in manifests for row in manifest.audit_rows]
        return {row.step: (row.rows_in, row.rows_out) for row in rows if row.source == source}


def materialize_table(step, partition):
    materialize_with_dependencies([step], partition)
    with duckdb.connect() as connection:
        return connection.read_parquet(str(partition.get_path(step))).df()
