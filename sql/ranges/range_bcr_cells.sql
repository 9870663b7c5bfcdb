-- One row per BCR of the species' range and cell of the range that it overlaps.
select *
from bcr_cells
semi join range_cells using (cell_id)
where bcr in (select bcr from range_bcrs where is_in_range)
