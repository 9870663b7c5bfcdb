-- One row per record that scanner.py extracted from a BBS file, with its fields as text.
select $file as file, *
from read_csv(
    $path,
    columns = $columns,
    delim = $delimiter,
    header = false,
    auto_detect = false,
    null_padding = true,
    hive_partitioning = false,
    buffer_size = 4_000_000
)
