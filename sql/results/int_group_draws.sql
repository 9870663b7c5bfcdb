-- One row per model, member of a group, region and year, from converged fits. A member without a
-- joint fit brings its BBS-only fit to the joint indicator, if another member has one.
with members as (
    select * from index_draws where list_contains($members, species) and converged
),

joint_species as (
    select distinct species from members where model = 'joint'
)

select * from members
union all
select * replace ('joint' as model)
from members
anti join joint_species using (species)
where exists (from joint_species)
order by all
