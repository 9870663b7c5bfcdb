-- One row per position of a visit of any survey.
select distinct latitude, longitude, cell_id from visits
