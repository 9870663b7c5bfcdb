-- One row per spatial unit in the species' range, with the share of it that the regions cover.
with range_units as (
    select * from spatial_units where bcr in (select bcr from range_bcrs where is_in_range)
),

mapped_shares as (
    select cell_id, least(sum(area_share order by bcr), 1) as area_share
    from bcr_cells
    group by cell_id
),

-- Only neighbours in the range are kept, so that a change outside it causes no refit.
neighbours as (
    select cell_id, list(neighbour_id order by neighbour_id) as neighbour_ids
    from (select cell_id, unnest(neighbour_ids) as neighbour_id from range_units)
    where neighbour_id in (select cell_id from range_units)
    group by cell_id
)

select
    range_units.* exclude (neighbour_ids),
    coalesce(neighbours.neighbour_ids, []) as neighbour_ids,
    coalesce(mapped_shares.area_share, 0) as area_share
from range_units
left join neighbours using (cell_id)
left join mapped_shares using (cell_id)
