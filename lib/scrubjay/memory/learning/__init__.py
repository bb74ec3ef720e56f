"""The background pass that turns what people have said into memories."""
