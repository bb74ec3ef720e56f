"""People's facts and the group's notes: how they are stored, and who may hear or change them."""
