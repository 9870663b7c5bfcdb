-- One row per visit of each survey that lists the species. One unknown count makes its total null.
with totals as (
    select source, visit_id, if(count(count) = count(*), sum(count), null) as count
    from survey_records
    where list_contains($aou_codes, aou)
    group by source, visit_id
)

select
    survey_visits.*,
    if(totals.visit_id is null and has_implied_zeros, 0, totals.count) as count
from survey_visits
left join totals using (source, visit_id)
where source in (select source from totals)
