-- One row per filter of the given species that the previous database has and the new one lacks.
select previous.* replace (true as is_stale)
from memory.filter_audit as previous
anti join published.filter_audit using (source, species, step)
where list_contains(?, previous.species)
