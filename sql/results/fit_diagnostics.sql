-- One row per model that applies to the species, whether or not its fit succeeded.
select * from bbs_fit
union all by name
select * from joint_fit
