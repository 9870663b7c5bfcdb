-- One row per table or view that the user added to the previous database, tables first.
select schema_name, name, is_view, sql
from (
    select database_name, schema_name, table_name as name, false as is_view, table_oid as oid, sql
    from duckdb_tables()
    union all
    select database_name, schema_name, view_name, true, view_oid, sql
    from duckdb_views()
    where not internal
)
where database_name = 'results' and not (schema_name = 'main' and list_contains(?, lower(name)))
order by is_view, oid
