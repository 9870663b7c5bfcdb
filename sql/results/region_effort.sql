-- One row per region, source, year and route, over the surveys that lie in the region itself.
with position_regions as (
    select 'range' as region_type, 'range' as region, latitude, longitude from survey_positions
    union all
    select 'bcr', bcr_name, latitude, longitude from survey_positions
    union all
    select region_type, region, latitude, longitude from polygon_positions
)

select
    region_type,
    region,
    source,
    year,
    route_id,
    count(*) as n_surveys,
    count(*) filter (count > 0) as n_detections,
    sum(count) as n_birds
from model_rows
inner join position_regions using (latitude, longitude)
group by region_type, region, source, year, route_id
