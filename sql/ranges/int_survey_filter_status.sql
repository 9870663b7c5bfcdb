-- One row per survey of a species, with the first filter that it fails, or null.
select
    surveys.*,
    case
        when surveys.count is null then 'count is readable'
        when survey_positions.cell_id is null then $position_filter
        when range_cells.cell_id is null then 'in the species'' range'
    end as failed_filter
from surveys
left join survey_positions using (latitude, longitude)
left join range_cells on surveys.cell_id = range_cells.cell_id
