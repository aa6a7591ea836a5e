"""Who a bearer token belongs to, for how long, and how often they may ask."""
