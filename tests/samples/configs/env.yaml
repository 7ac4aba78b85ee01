# A small wheeled robot, laid out as Isaac Lab writes an env.yaml.
sim:
  dt: 0.005
  physx: {solver_type: 1}
decimation: 4
scene:
  robot:
    spawn: {usd_path: /assets/cart.usd}
    init_state:
      joint_pos: {.*_hip: 0.3}
    actuators:
      hips:
        class_type: isaaclab.actuators.actuator_pd:ImplicitActuator
        joint_names_expr: [.*_hip, neck]
        stiffness: {.*_hip: 40.0, neck: 5.0}
        damping: 1.5
        effort_limit: null
        effort_limit_sim: 30
      wheels:
        class_type: isaaclab.actuators.actuator_pd:ImplicitActuator
        joint_names_expr: ['^(?!.*hip|neck).*']
        stiffness: 0.0
        damping: 0.5
        effort_limit: 8
observations:
  critic:
    scan: {func: 'isaaclab.envs.mdp.observations:height_scan'}
  policy:
    concatenate_terms: true
    history_length: 2
    gyro:
      func: isaaclab.envs.mdp.observations:base_ang_vel
      params: {}
      scale: 0.25
      clip: !!python/tuple [-5.0, 5.0]
      history_length: 0
    base_lin_vel: null
    orders:
      func: isaaclab.envs.mdp.observations:generated_commands
      params: {command_name: drive}
    joint_pos:
      func: isaaclab.envs.mdp.observations:joint_pos_rel
      params:
        asset_cfg:
          name: robot
          joint_names: [right_hip, left_hip]
          joint_ids: !!python/object/apply:builtins.slice [null, null, null]
          preserve_order: true
      clip: !!python/tuple [-.inf, .inf]
    joint_vel: {func: 'isaaclab.envs.mdp.observations:joint_vel', scale: 0.05}
    actions: {func: 'isaaclab.envs.mdp.observations:last_action'}
    clock: {func: 'cart.mdp:gait_phase', params: {period: 0.5}}
actions:
  hips:
    class_type: isaaclab.envs.mdp.actions.joint_actions:JointPositionAction
    joint_names: [right_hip, left_hip]
    scale: {left_.*: 0.25}
    clip: {right_hip: !!python/tuple [-1.0, .inf]}
    use_default_offset: true
  wheels:
    class_type: isaaclab.envs.mdp.actions.joint_actions:JointVelocityAction
    joint_names: [right_wheel, left_wheel]
    preserve_order: true
    scale: 5.0
    use_default_offset: true
  arm: null
events:
  push:
    func: isaaclab.envs.mdp.events:push_by_setting_velocity
    params: {velocity_range: {x: &both !!python/tuple [-0.4, 0.3], y: *both}}
commands:
  drive:
    ranges: {lin_vel_x: [0.0, 0.1], lin_vel_y: [0.0, 0.0], ang_vel_z: [-0.1, 0.1], heading: null}
    limit_ranges: {lin_vel_x: [-1.0, 2.0], lin_vel_y: [0.0, 0.0], ang_vel_z: [-0.5, 0.5]}
curriculum:
  speed: {func: 'cart.mdp:lin_vel_cmd_levels'}
