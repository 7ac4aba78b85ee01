# Nearby waypoints, one after the other, as a teleoperator's follower would ask for them.
schema: gkjax/task/v1
tour: {count: 18, seconds_each: 5, radius_m: 0.75}
