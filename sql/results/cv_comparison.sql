-- One row per parameter and cell, and per year for gamma, where both models have draws.
select
    bbs.species,
    bbs.parameter,
    bbs.cell_id,
    bbs.year,
    bbs.cv as cv_bbs,
    joint.cv as cv_joint,
    bbs.cv - joint.cv as cv_difference,
    bbs.cell_has_data as has_routes,
    bbs.converged and joint.converged as converged
from cell_estimates as bbs
inner join cell_estimates as joint
    on bbs.parameter = joint.parameter
    and bbs.cell_id = joint.cell_id
    and bbs.year is not distinct from joint.year
where bbs.model = 'bbs' and joint.model = 'joint'
