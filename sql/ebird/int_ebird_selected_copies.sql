-- One row per checklist: its passing copy with the lowest id. A BBS route entered stop by stop
-- shows as 40 or more 3-minute Stationary checklists by one observer on one day.
with first_copies as (
    select min(copy_id) as copy_id
    from int_ebird_passing_copies
    where group_id is not null
    group by group_id
),

bbs_observer_days as (
    select observer_id, date, true as is_bbs_day
    from int_ebird_passing_copies
    where is_stationary and duration_min = 3
    group by observer_id, date
    having count(*) >= 40
)

select
    int_ebird_passing_copies.*,
    is_bbs_day is not null and is_stationary and duration_min = 3 as is_bbs_stop
from int_ebird_passing_copies
left join bbs_observer_days using (observer_id, date)
where group_id is null or copy_id in (select copy_id from first_copies)
