-- One row per region that trends are reported for, in a species' range or not.
select 'range' as region_type, 'range' as region
union all
select region_type, region from region_outlines
