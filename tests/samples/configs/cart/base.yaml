# cart.xml in rl_sar's format. The policy's own file is rolling/config.yaml.
cart:
  dt: 0.005
  decimation: 2
  num_of_dofs: 5
  joint_names: [left_hip, left_wheel, right_hip, right_wheel, neck]
  joint_mapping: [0, 1, 2, 3, 4]
  torque_limits: [9, 9, 9, 9, 9]
