-- One row per run of the study, with the first filter that it fails for the species, if any.
select
    *,
    case
        when year < $first_separated_year then 'in years when the species was separated'
        when list_contains($missing_states::varchar[], regexp_extract(route_id, '^\d+-\d+'))
            then 'in a state that the extract covers'
    end as failed_filter
from int_bbs_species_runs
