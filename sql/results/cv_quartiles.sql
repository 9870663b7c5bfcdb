-- One row per parameter, cell property and quartile of that property over the range.
with cell_properties as (
    select
        species_ranges.cell_id,
        cell_estimates.q50 as abundance,
        species_ranges.edge_distance_km::double as edge_distance_km,
        species_ranges.n_routes::double as n_routes,
        species_ranges.n_checklists::double as n_checklists
    from species_ranges
    inner join cell_estimates on species_ranges.cell_id = cell_estimates.cell_id
    where cell_estimates.model = 'joint' and cell_estimates.parameter = 'mean_abundance'
),

-- Quantile breaks keep ties together; ntile would split the many cells with no route.
quartiles as (
    select
        cell_id,
        grouped_by,
        value,
        1 + (value > quantile_cont(value, 0.25) over by_property)::integer
        + (value > quantile_cont(value, 0.5) over by_property)::integer
        + (value > quantile_cont(value, 0.75) over by_property)::integer as quartile
    from cell_properties
    unpivot (value for grouped_by in (abundance, edge_distance_km, n_routes, n_checklists))
    window by_property as (partition by grouped_by)
)

select
    species,
    parameter,
    grouped_by,
    quartile,
    min(value) as lowest,
    max(value) as highest,
    count(*) as n_cells,
    -- Ordered, so that floating-point rounding is independent of the thread count.
    avg(cv_difference order by cell_id) as difference_mean,
    quantile_cont(cv_difference, 0.05) as difference_q05,
    quantile_cont(cv_difference, 0.25) as difference_q25,
    quantile_cont(cv_difference, 0.5) as difference_q50,
    quantile_cont(cv_difference, 0.75) as difference_q75,
    quantile_cont(cv_difference, 0.95) as difference_q95,
    avg((cv_joint < cv_bbs)::integer) as share_improved,
    bool_and(converged) as converged
from cv_comparison
inner join quartiles using (cell_id)
where parameter != 'gamma'
group by species, parameter, grouped_by, quartile
