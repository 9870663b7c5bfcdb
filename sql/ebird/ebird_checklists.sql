-- One row per checklist that passes the filters. The sun moves a degree in 240 seconds.
select
    coalesce('G' || group_id, 'S' || copy_id) as checklist_id,
    observer_id,
    date,
    year(date) as year,
    latitude,
    longitude,
    annotated_positions.cell_id,
    annotated_positions.hex_id,
    floor((date - make_date(year(date), 6, 1)) / 7) + 1 as week,
    is_stationary,
    distance_km,
    duration_min,
    n_observers,
    fmod(clock_seconds - utc_offsets.utc_offset_seconds + 240 * longitude, 86400) as solar_seconds
from int_ebird_selected_copies
-- Every row has a match. Inner joins could be reordered to pair each with all time zones first.
left join annotated_positions using (longitude, latitude)
left join utc_offsets using (time_zone, date)
where not (is_bbs_stop and $drop_bbs_stops)
