-- One row per observation row of the species. A malformed row is evidence of presence,
-- so it becomes a record with a null count unless its checklist has a well-formed one.
with records as (
    select *
    from ebird_observation_rows
    semi join ebird_species_taxa using (scientific_name)
    where copy_id is not null
)

select
    file,
    copy_id,
    group_id,
    scientific_name,
    record_hash,
    case
        when is_domestic then 'domestic'
        when is_escapee and $drop_escapees then 'escapee'
        when not is_approved and $drop_unapproved then 'unapproved'
        when problem is null and count = 0 then 'zero'
    end as exclusion,
    if(problem is null, count, null) as count
from records
where problem is null
    or copy_id not in (select copy_id from records where problem is null)
