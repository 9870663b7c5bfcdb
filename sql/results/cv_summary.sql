-- One row per parameter. For gamma the shares are of cell-years.
select
    species,
    parameter,
    avg((cv_joint < cv_bbs)::integer) as share_improved,
    avg((cv_joint < cv_bbs)::integer) filter (has_routes) as share_improved_with_routes,
    median(cv_bbs) as median_cv_bbs,
    median(cv_joint) as median_cv_joint,
    count(distinct cell_id) as n_cells,
    bool_and(converged) as converged
from cv_comparison
group by species, parameter
