-- One row for a species that has a range.
select
    species,
    count(*) as n_cells,
    case
        when min(n_routes) < max(n_routes) and min(n_checklists) < max(n_checklists)
            then corr(n_routes, n_checklists)
    end as correlation
from species_ranges
group by species
