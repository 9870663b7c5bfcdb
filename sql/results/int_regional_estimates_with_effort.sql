-- One row per row of regional_estimates (a model, region and period), with its survey effort.
with period_years as (
    select distinct start_year, end_year, unnest(generate_series(start_year, end_year)) as year
    from regional_estimates
),

effort as (
    select
        model,
        region_type,
        region,
        start_year,
        end_year,
        count(distinct route_id) filter (source = 'bbs') as n_routes,
        count(distinct route_id) filter (source = 'sgs') as n_sgs_routes,
        sum(n_surveys) filter (source = 'ebird') as n_checklists,
        sum(n_birds) filter (source = 'bbs') / sum(n_surveys) filter (source = 'bbs') as observed_mean,
        sum(n_detections) as n_detections
    from region_effort
    inner join period_years using (year)
    cross join (values ('bbs'), ('joint')) as models (model)
    where model = 'joint' or source = 'bbs'
    group by model, region_type, region, start_year, end_year
)

select
    regional_estimates.*,
    coalesce(effort.n_routes, 0) as n_routes,
    coalesce(effort.n_sgs_routes, 0) as n_sgs_routes,
    coalesce(effort.n_checklists, 0) as n_checklists,
    coalesce(effort.n_detections, 0) as n_detections,
    effort.observed_mean,
    effort.n_detections is not null as has_data,
    coalesce(effort.n_detections, 0) < $min_detections or coverage < $min_coverage as is_thin
from regional_estimates
left join effort using (model, region_type, region, start_year, end_year)
