-- One row per data line in the scanned files of a BBS table.
select * from read_parquet($paths, hive_partitioning = false)
