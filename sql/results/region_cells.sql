-- One row per region and cell of the range that it overlaps.
select $species as species, 'range' as region_type, 'range' as region, cell_id, area_share
from range_cells
union all
select $species, 'bcr', bcr_name, cell_id, area_share
from range_bcr_cells
union all
select $species, region_type, region, cell_id, area_share
from polygon_cells
semi join range_cells using (cell_id)
