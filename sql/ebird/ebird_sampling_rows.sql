-- One row per kept or malformed line of the sampling files, typed. An empty field is null;
-- a non-empty field that cannot be parsed makes the row malformed.
with typed as (
    select
        ebird_text.*,
        try_cast(replace(sampling_event_identifier, 'S', '') as bigint) as copy_id,
        try_cast(replace(nullif(group_identifier, ''), 'G', '') as bigint) as group_id,
        try_cast(replace(replace(observer_id, 'obsr', ''), 'obs', '') as bigint) as observer_number,
        try_cast(latitude as double) as parsed_latitude,
        try_cast(longitude as double) as parsed_longitude,
        try_cast(observation_date as date) as date,
        epoch(try_cast(nullif(time_observations_started, '') as time)) as clock_seconds,
        try_cast(all_species_reported as boolean) as is_complete,
        try_cast(nullif(duration_minutes, '') as double) as duration_min,
        try_cast(nullif(effort_distance_km, '') as double) as distance_km,
        try_cast(nullif(number_observers, '') as integer) as n_observers,
        case
            when lower(protocol_name) in ('stationary', 'ebird - stationary count') then true
            when lower(protocol_name) in ('traveling', 'ebird - traveling count') then false
        end as is_stationary
    from ebird_text
)

select
    file,
    line,
    case
        when problem is not null then problem
        when copy_id is null then 'SAMPLING EVENT IDENTIFIER is not an S id'
        when group_id is null and group_identifier != '' then 'GROUP IDENTIFIER is not a G id'
        when observer_number is null then 'OBSERVER ID is not an obs or obsr id'
        when (abs(parsed_latitude) <= 90) is not true then 'LATITUDE is not a number from -90 to 90'
        when (abs(parsed_longitude) <= 180) is not true then 'LONGITUDE is not a number from -180 to 180'
        when date is null then 'OBSERVATION DATE is not a day in the calendar'
        -- A cast would read 6:30 PM as 06:30.
        when time_observations_started != ''
            and (clock_seconds is null or lower(time_observations_started) like '%m')
            then 'TIME OBSERVATIONS STARTED is not HH:MM:SS'
        when is_complete is null then 'ALL SPECIES REPORTED is not 0 or 1'
        when duration_minutes != '' and (duration_min >= 0) is not true
            then 'DURATION MINUTES is not a number from 0 up'
        when effort_distance_km != '' and (distance_km >= 0) is not true
            then 'EFFORT DISTANCE KM is not a number from 0 up'
        when number_observers != '' and (n_observers >= 0) is not true
            then 'NUMBER OBSERVERS is not a number from 0 up'
    end as problem,
    copy_id,
    group_id,
    observer_number as observer_id,
    coalesce(nullif(county_code, ''), nullif(state_code, ''), country_code) as region,
    parsed_latitude as latitude,
    parsed_longitude as longitude,
    date,
    clock_seconds,
    is_complete,
    is_stationary,
    duration_min,
    if(is_stationary, 0, distance_km) as distance_km,
    nullif(n_observers, 0) as n_observers
from typed
