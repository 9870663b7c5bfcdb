-- One row per survey of a species that is given to the model.
select $species as species, * from int_survey_filter_status where failed_filter is null
