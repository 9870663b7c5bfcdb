-- One row per source and taxon with rows that are counted as the species.
with bbs_taxa as (
    select
        unnest($aou_codes) as aou,
        unnest($common_names) as common_name,
        unnest($scientific_names) as scientific_name
)

select $species as species, 'bbs' as source, aou, common_name, scientific_name, count(*) as n_rows
from bbs_count_rows
inner join bbs_taxa using (aou)
where problem is null
group by aou, common_name, scientific_name
union all
select $species, 'ebird', null, common_name, scientific_name, n_rows
from ebird_species_taxa
