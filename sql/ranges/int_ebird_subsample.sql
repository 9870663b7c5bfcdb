-- One row per counted checklist that the subsampling keeps. Each draw is a hash of $seed and
-- checklist_id, so the result is independent of row order and thread count.
with keep_rates as (
    -- From all filtered checklists, so that the rate does not depend on the species' counts.
    select hex_id, count(distinct 100 * year + week) / count(*) as keep_rate
    from ebird_checklists
    anti join ebird_excluded_checklists using (checklist_id)
    group by hex_id
),

checklist_draws as (
    select *, md5_number_lower($seed || ':' || checklist_id) / pow(2, 64) as draw
    from int_ebird_zero_filled
    where count is not null
),

hexagon_weeks as (
    select hex_id, year, week, count > 0 as is_detection, min(draw) as min_draw
    from checklist_draws
    where $subsampling = 'paper'
    group by hex_id, year, week, is_detection
)

select
    checklist_draws.checklist_id,
    checklist_draws.count,
    if($subsampling = 'conditional', keep_rates.keep_rate, 1) as zero_keep_rate
from checklist_draws
inner join keep_rates using (hex_id)
left join hexagon_weeks
    on checklist_draws.hex_id = hexagon_weeks.hex_id
    and checklist_draws.year = hexagon_weeks.year
    and checklist_draws.week = hexagon_weeks.week
    and (checklist_draws.count > 0) = hexagon_weeks.is_detection
where case $subsampling
    when 'paper' then draw = min_draw or (count > 0 and not $thin_detections)
    when 'keep_rate' then draw <= keep_rate
    when 'conditional' then draw <= keep_rate or count > 0
    when 'none' then true
end
