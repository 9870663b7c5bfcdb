-- One row per eBird taxon that is counted as the species.
select scientific_name, common_name, sum(n_rows) as n_rows
from ebird_taxa
where list_contains($scientific_names, scientific_name)
group by scientific_name, common_name
