-- One row per kept or malformed line of the observation files, typed.
with typed as (
    select
        ebird_text.*,
        try_cast(replace(sampling_event_identifier, 'S', '') as bigint) as copy_id,
        try_cast(replace(nullif(group_identifier, ''), 'G', '') as bigint) as group_id,
        try_cast(nullif(observation_count, 'X') as double) as parsed_count
    from ebird_text
),

checked as (
    select
        typed.*,
        if(
            parsed_count between 0 and 1e9 and parsed_count = round(parsed_count),
            parsed_count,
            null
        ) as count
    from typed
)

select
    file,
    line,
    case
        when problem is not null then problem
        when copy_id is null then 'SAMPLING EVENT IDENTIFIER is not an S id'
        when group_id is null and group_identifier != '' then 'GROUP IDENTIFIER is not a G id'
        when scientific_name = '' then 'SCIENTIFIC NAME is empty'
        when count is null and observation_count not in ('X', 'x')
            then 'OBSERVATION COUNT is not a whole number or X'
    end as problem,
    copy_id,
    group_id,
    hash(global_unique_identifier, subspecies_scientific_name) >> 32 as record_hash,
    common_name,
    scientific_name,
    -- eBird classifies feral pigeons, which are nearly all Rock Pigeons, as a domestic type.
    coalesce(category = 'domestic' and scientific_name != 'Columba livia', false) as is_domestic,
    coalesce(exotic_code in ('X', 'x'), false) as is_escapee,
    coalesce(approved not in ('0', 'FALSE', 'False', 'false'), true) as is_approved,
    count
from checked
