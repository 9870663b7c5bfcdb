-- One row per credit or terms entry in the previous database that the new database lacks.
select key, value
from memory.run_metadata
anti join published.run_metadata using (key)
where starts_with(key, 'credit') or key = 'terms'
