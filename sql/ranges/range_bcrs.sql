-- One row per BCR that has a detection or that the settings name, with the vagrant rule's result.
-- The rule counts cell-years, because one vagrant can appear on hundreds of checklists.
with cell_years as (
    select source, cell_id, year, count(*) filter (count > 0) as n_detections
    from occurrences
    semi join survey_positions using (latitude, longitude)
    group by source, cell_id, year
),

-- Each source is assessed alone as well as pooled (a null source), so adding one removes no BCR.
bcr_counts as (
    select
        source,
        bcr,
        count(distinct (cell_id, year)) as n_surveyed,
        count(distinct (cell_id, year)) filter (cell_years.n_detections > 0) as n_occurrences,
        sum(cell_years.n_detections) as n_detections
    from cell_years
    inner join spatial_units using (cell_id)
    group by grouping sets ((source, bcr), (bcr))
),
non_vagrant_bcrs as (
    select bcr
    from bcr_counts
    where n_occurrences > 0
    window by_source as (partition by source)
    -- The BCR with the most occurrences is always kept, so a rare species has a non-empty range.
    qualify n_occurrences = max(n_occurrences) over by_source
        or n_occurrences >= $vagrant_occupancy * n_surveyed
        or n_occurrences >= greatest($min_occurrences, $vagrant_share * sum(n_occurrences) over by_source)
),
classified_bcrs as (
    select
        bcrs.bcr,
        bcrs.bcr_name,
        coalesce(bcr_counts.n_surveyed, 0) as n_surveyed,
        coalesce(bcr_counts.n_occurrences, 0) as n_occurrences,
        coalesce(bcr_counts.n_detections, 0) as n_detections,
        case
            when list_contains($exclude_bcrs::integer[], bcrs.bcr) then 'excluded'
            when list_contains($include_bcrs::integer[], bcrs.bcr) then 'included'
            when bcrs.bcr in (select bcr from non_vagrant_bcrs) then 'detected'
            when bcr_counts.n_occurrences > 0 then 'vagrant'
        end as reason
    from (select distinct bcr, bcr_name from spatial_units) as bcrs
    left join bcr_counts on bcrs.bcr = bcr_counts.bcr and bcr_counts.source is null
)
select $species as species, *, reason in ('detected', 'included') as is_in_range
from classified_bcrs
where reason is not null
