-- One row per region and period with a trend from both models, over the cells with BBS data.
-- The joint model includes the BBS data, so if both are correctly specified its estimate falls
-- outside the BBS-only 95% interval with probability below 0.05.
select
    bbs.species,
    region_type,
    region,
    start_year,
    end_year,
    bbs.trend_pct_per_year as bbs_pct_per_year,
    joint.trend_pct_per_year as joint_pct_per_year,
    case
        when least(bbs.p_decline, joint.p_decline) <= 0.1
            and greatest(bbs.p_decline, joint.p_decline) >= 0.9
            then 'opposite directions, each with 90% probability or more'
        when joint.trend_pct_per_year not between bbs.q025 and bbs.q975
            then 'the joint trend is outside the BBS-only 95% interval'
    end as disagreement,
    disagreement is not null as trends_disagree,
    bbs.converged and joint.converged as converged
from regional_trends as bbs
inner join joint_trends as joint using (region_type, region, start_year, end_year)
where bbs.model = 'bbs'
