-- One row per cell in the species' range, with the routes and checklists given to the model.
with routes as (
    select cell_id, count(distinct route_id) as n_routes from bbs_counts group by cell_id
),
checklists as (
    select cell_id, count(*) as n_checklists from ebird_model_rows group by cell_id
)
select
    $species as species,
    range_cells.cell_id,
    spatial_units.outline_wkt,
    spatial_units.unit_name,
    spatial_units.stratum_wkt,
    coalesce(routes.n_routes, 0) as n_routes,
    coalesce(checklists.n_checklists, 0) as n_checklists
from range_cells
inner join spatial_units using (cell_id)
left join routes using (cell_id)
left join checklists using (cell_id)
