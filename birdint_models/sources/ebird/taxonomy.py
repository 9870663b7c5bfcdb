"""The eBird taxa that make up a BBS species, where matching by name is insufficient.

Covers the BBS lists of 2020 to 2026 and the eBird taxonomies of 2017 to 2026. A change of genus
needs no entry.
"""

from typing import NamedTuple

from birdint_models.species import Species


class Taxon(NamedTuple):
    scientific_name: str
    common_name: str


def _expand_codes(us: str, canada: str = "") -> frozenset[str]:
    return frozenset([*(f"US-{s}" for s in us.split()), *(f"CA-{s}" for s in canada.split())])


_PACIFIC = _expand_codes("AK CA OR WA", "BC")
_INTERIOR_WEST = _expand_codes("AZ CO ID MT NM NV UT WY", "AB")
_WEST = _PACIFIC | _INTERIOR_WEST | _expand_codes("", "NT YT")
_PLAINS = _expand_codes("ND NE SD", "SK")
_MIDWEST = _expand_codes("AR IA IL IN KS KY MI MN MO OH OK TN VT WI WV", "MB ON")
_ATLANTIC = _expand_codes(
    "AL CT DC DE FL GA LA MA MD ME MS NC NH NJ NY PA RI SC TX VA", "NB NL NS PE QC"
)
_EAST = _PLAINS | _MIDWEST | _ATLANTIC

# Species that eBird separates and the BBS does not, with the states where each is expected.
# A download that lacks one of them gives false zeros there.
STATES_BY_DAUGHTER_TAXON = {
    Taxon("Acanthis flammea", "Common Redpoll"): _expand_codes("AK", "BC MB NL NT NU QC YT"),
    Taxon("Acanthis hornemanni", "Hoary Redpoll"): _expand_codes("AK", "MB NT NU YT"),
    Taxon("Cistothorus paludicola", "Western Marsh Wren"): _WEST | _PLAINS,
    Taxon("Cistothorus palustris", "Eastern Marsh Wren"): _EAST,
    Taxon("Empidonax difficilis", "Pacific-slope Flycatcher"): _PACIFIC,
    Taxon("Empidonax occidentalis", "Cordilleran Flycatcher"): _INTERIOR_WEST,
    Taxon("Setophaga aestiva", "Northern Yellow Warbler"): _WEST | _EAST,
    Taxon("Setophaga petechia", "Mangrove Yellow Warbler"): _expand_codes("FL"),
    Taxon("Tringa inornata", "Prairie Willet"): _WEST | _PLAINS | _MIDWEST,
    Taxon("Tringa semipalmata", "Saltmarsh Willet"): _ATLANTIC,
    Taxon("Vireo gilvus", "Eastern Warbling Vireo"): _EAST | _expand_codes("CO MT WY", "AB"),
    Taxon("Vireo swainsoni", "Western Warbling Vireo"): _WEST,
}

# These kept a BBS species' scientific name after a split, but are a different species.
EXTRALIMITAL_TAXA = {
    Taxon("Accipiter gentilis", "Eurasian Goshawk"),
    Taxon("Calonectris diomedea", "Scopoli's Shearwater"),
    Taxon("Caracara plancus", "Southern Caracara"),
    Taxon("Cistothorus platensis", "Grass Wren"),
    Taxon("Larus argentatus", "European Herring Gull"),
    Taxon("Larus canus", "Common Gull"),
    Taxon("Melanitta fusca", "Velvet Scoter"),
    Taxon("Numenius phaeopus", "Eurasian Whimbrel"),
    Taxon("Porphyrio porphyrio", "Western Swamphen"),
    Taxon("Tyto alba", "Western Barn Owl"),
    Taxon("Zosterops japonicus", "Warbling White-eye"),
}

# By AOU number: scientific name, then English. A slash is counted if the BBS lists only one side.
_TAXA_BY_AOU = {
    510: (
        ("Larus smithsonianus", "American Herring Gull"),
        ("Larus smithsonianus/argentatus", "American/European Herring Gull"),
        ("Larus smithsonianus/vegae", "American Herring/Vega Gull"),
        ("Larus argentatus", "Herring Gull"),
    ),
    534: (("Larinae sp.", "gull sp."),),
    550: (
        ("Larus brachyrhynchus", "Short-billed Gull"),
        ("Larus canus/brachyrhynchus", "Common/Short-billed Gull"),
        ("Larus canus", "Mew Gull"),
    ),
    630: (("Gelochelidon nilotica/macrotarsa", "Gull-billed/Australian Tern"),),
    634: (("Sterninae sp.", "tern sp."),),
    880: (
        ("Calonectris borealis", "Cory's Shearwater"),
        ("Calonectris borealis/diomedea", "Cory's/Scopoli's Shearwater"),
        ("Calonectris diomedea", "Cory's Shearwater"),
    ),
    1331: (("Anas diazi", "Mexican Duck"),),
    1650: (
        ("Melanitta deglandi/stejnegeri", "White-winged/Stejneger's Scoter"),
        ("Melanitta fusca/deglandi", "Velvet/White-winged Scoter"),
        ("Melanitta fusca", "White-winged Scoter"),
    ),
    2001: (
        ("Ardea ibis", "Western Cattle-Egret"),
        ("Ardea ibis/coromanda", "Western/Eastern Cattle-Egret"),
        ("Bubulcus ibis/coromandus", "Western/Eastern Cattle Egret"),
        ("Bubulcus ibis", "Cattle Egret"),
    ),
    2580: (
        ("Tringa semipalmata", "Saltmarsh Willet"),
        ("Tringa inornata", "Prairie Willet"),
        ("Tringa semipalmata/inornata", "Saltmarsh/Prairie Willet"),
    ),
    2650: (
        ("Numenius hudsonicus", "Hudsonian Whimbrel"),
        ("Numenius hudsonicus/phaeopus", "Hudsonian/Eurasian Whimbrel"),
    ),
    3091: (("Phasianus colchicus/versicolor", "Ring-necked/Green Pheasant"),),
    3152: (("Streptopelia roseogrisea", "African Collared-Dove"),),
    3340: (
        ("Astur atricapillus", "American Goshawk"),
        ("Astur gentilis/atricapillus", "Eurasian/American Goshawk"),
        ("Accipiter gentilis/atricapillus", "Eurasian/American Goshawk"),
        ("Accipiter gentilis", "Northern Goshawk"),
    ),
    3620: (("Caracara plancus", "Crested Caracara"), ("Caracara cheriway", "Crested Caracara")),
    3650: (("Tyto furcata", "American Barn Owl"), ("Tyto alba", "Barn Owl")),
    3826: (("Amazona viridigenalis", "Red-crowned Amazon"),),
    3890: (("Trogon ambiguus", "Coppery-tailed Trogon"),),
    3920: (("Picidae sp.", "woodpecker sp."),),
    4270: (
        ("Lampornis clemenciae", "Blue-throated Mountain-gem"),
        ("Lampornis clemenciae", "Blue-throated Hummingbird"),
    ),
    4642: (
        ("Empidonax difficilis", "Pacific-slope Flycatcher"),
        ("Empidonax occidentalis", "Cordilleran Flycatcher"),
        (
            "Empidonax difficilis/occidentalis",
            "Pacific-slope/Cordilleran Flycatcher (Western Flycatcher)",
        ),
    ),
    4840: (("Perisoreus canadensis", "Canada Jay"), ("Perisoreus canadensis", "Gray Jay")),
    4880: (
        ("Corvus caurinus", "Northwestern Crow"),
        ("Corvus brachyrhynchos/caurinus", "American/Northwestern Crow"),
    ),
    5010: (
        ("Sturnella lilianae", "Chihuahuan Meadowlark"),
        ("Sturnella magna/lilianae", "Eastern/Chihuahuan Meadowlark"),
    ),
    5275: (
        ("Acanthis flammea", "Common Redpoll"),
        ("Acanthis hornemanni", "Hoary Redpoll"),
        ("Acanthis flammea/hornemanni", "Common/Hoary Redpoll"),
    ),
    5390: (
        ("Rhynchophanes mccownii", "Thick-billed Longspur"),
        ("Rhynchophanes mccownii", "McCown's Longspur"),
    ),
    6240: (("Vireo olivaceus/chivi", "Red-eyed/Chivi Vireo"),),
    6270: (
        ("Vireo gilvus", "Eastern Warbling Vireo"),
        ("Vireo swainsoni", "Western Warbling Vireo"),
        ("Vireo gilvus/swainsoni", "Eastern/Western Warbling Vireo"),
    ),
    6412: (("Vermivora chrysoptera x cyanoptera (F1 hybrid)", "Brewster's Warbler (hybrid)"),),
    6413: (("Vermivora chrysoptera x cyanoptera (F2 backcross)", "Lawrence's Warbler (hybrid)"),),
    6520: (
        ("Setophaga aestiva", "Northern Yellow Warbler"),
        ("Setophaga petechia", "Mangrove Yellow Warbler"),
        ("Setophaga aestiva/petechia", "Northern/Mangrove Yellow Warbler"),
    ),
    6880: (("Myioborus pictus", "Painted Whitestart"),),
    6970: (("Anthus japonicus/rubescens", "Siberian/American Pipit"),),
    7210: (
        ("Troglodytes aedon", "Northern House Wren"),
        ("Troglodytes aedon/musculus", "Northern/Southern House Wren"),
        ("Troglodytes aedon", "House Wren"),
    ),
    7240: (("Cistothorus stellaris", "Sedge Wren"), ("Cistothorus platensis", "Sedge Wren")),
    7250: (
        ("Cistothorus palustris", "Eastern Marsh Wren"),
        ("Cistothorus paludicola", "Western Marsh Wren"),
        ("Cistothorus paludicola/palustris", "Western/Eastern Marsh Wren"),
    ),
    7421: (
        ("Zosterops simplex/japonicus", "Swinhoe's/Warbling White-eye"),
        ("Zosterops japonicus", "Japanese White-eye"),
    ),
    21930: (("Porphyrio poliocephalus", "Gray-headed Swamphen"),),
}


def list_known_taxa(species: Species) -> list[Taxon]:
    """List the species under the BBS's names, then its taxa in every known taxonomy."""
    taxa = map(Taxon._make, _TAXA_BY_AOU.get(species.aou_codes[0], ()))
    counted = (
        taxon
        for taxon in taxa
        if not any(name in taxon.common_name for name in species.separately_listed)
    )
    return list(dict.fromkeys([Taxon(species.scientific_name, species.name), *counted]))
