<mujoco model="gkjax biped">
  <compiler angle="radian"/>
  <option timestep="0.005"/>
  <statistic center="0 0 0.4" extent="1"/>
  <visual>
    <headlight diffuse="0.6 0.6 0.6" ambient="0.35 0.35 0.35" specular="0 0 0"/>
  </visual>

  <default>
    <joint armature="0.01" damping="0.05"/>
    <!-- The robot collides with the floor, and not with itself. -->
    <geom contype="1" conaffinity="0" rgba="0.85 0.87 0.9 1"/>
    <default class="motor"><geom contype="0" rgba="0.2 0.25 0.3 1"/></default>
    <default class="shoe"><geom contype="0" rgba="0.95 0.5 0.15 1"/></default>
    <default class="sole"><geom size="0.01" mass="0" rgba="0.2 0.25 0.3 1"/></default>
  </default>

  <asset>
    <texture type="skybox" builtin="gradient" rgb1="0.75 0.85 0.95" rgb2="1 1 1" width="16" height="96"/>
    <texture name="tiles" type="2d" builtin="checker" rgb1="0.5 0.55 0.6" rgb2="0.42 0.47 0.52" width="64" height="64"/>
    <material name="tiles" texture="tiles" texuniform="true" texrepeat="2 2"/>
  </asset>

  <worldbody>
    <light pos="0 0 3" dir="0.3 0.2 -1" directional="true"/>
    <geom name="floor" type="plane" size="0 0 0.05" conaffinity="1" material="tiles" rgba="1 1 1 1"/>
    <body name="torso" pos="0 0 0.567">
      <freejoint name="base"/>
      <geom type="box" pos="0 0 0.07" size="0.07 0.11 0.11" mass="5"/>
      <geom class="shoe" pos="0.01 0 0.24" size="0.06" mass="0.5"/>
      <body name="left_hip_yaw_link" pos="0 0.085 -0.06">
        <joint name="left_hip_yaw_joint" axis="0 0 1" range="-0.7 0.7"/>
        <geom class="motor" type="cylinder" size="0.035 0.02" mass="0.4"/>
        <body name="left_hip_roll_link" pos="0 0 -0.04">
          <joint name="left_hip_roll_joint" axis="1 0 0" range="-0.4 0.8"/>
          <geom class="motor" size="0.04" mass="0.4"/>
          <body name="left_thigh">
            <joint name="left_hip_pitch_joint" axis="0 1 0" range="-1.8 1.2"/>
            <geom type="capsule" fromto="0 0 0 0 0 -0.22" size="0.032" mass="1.0"/>
            <body name="left_shin" pos="0 0 -0.22">
              <joint name="left_knee_joint" axis="0 1 0" range="0 2.3"/>
              <geom class="motor" size="0.038" mass="0.3"/>
              <geom type="capsule" fromto="0 0 0 0 0 -0.19" size="0.025" mass="0.5"/>
              <body name="left_ankle_link" pos="0 0 -0.22">
                <joint name="left_ankle_pitch_joint" axis="0 1 0" range="-1.1 0.7"/>
                <geom class="motor" size="0.025" mass="0.15"/>
                <body name="left_foot">
                  <joint name="left_ankle_roll_joint" axis="1 0 0" range="-0.5 0.5"/>
                  <geom class="shoe" type="box" pos="0.02 0 -0.035" size="0.085 0.04 0.012" mass="0.3"/>
                  <geom class="sole" name="left_heel_a" pos="-0.055 0.03 -0.04"/>
                  <geom class="sole" name="left_heel_b" pos="-0.055 -0.03 -0.04"/>
                  <geom class="sole" name="left_toe_a" pos="0.095 0.03 -0.04"/>
                  <geom class="sole" name="left_toe_b" pos="0.095 -0.03 -0.04"/>
                </body>
              </body>
            </body>
          </body>
        </body>
      </body>
      <body name="right_hip_yaw_link" pos="0 -0.085 -0.06">
        <joint name="right_hip_yaw_joint" axis="0 0 1" range="-0.7 0.7"/>
        <geom class="motor" type="cylinder" size="0.035 0.02" mass="0.4"/>
        <body name="right_hip_roll_link" pos="0 0 -0.04">
          <joint name="right_hip_roll_joint" axis="1 0 0" range="-0.8 0.4"/>
          <geom class="motor" size="0.04" mass="0.4"/>
          <body name="right_thigh">
            <joint name="right_hip_pitch_joint" axis="0 1 0" range="-1.8 1.2"/>
            <geom type="capsule" fromto="0 0 0 0 0 -0.22" size="0.032" mass="1.0"/>
            <body name="right_shin" pos="0 0 -0.22">
              <joint name="right_knee_joint" axis="0 1 0" range="0 2.3"/>
              <geom class="motor" size="0.038" mass="0.3"/>
              <geom type="capsule" fromto="0 0 0 0 0 -0.19" size="0.025" mass="0.5"/>
              <body name="right_ankle_link" pos="0 0 -0.22">
                <joint name="right_ankle_pitch_joint" axis="0 1 0" range="-1.1 0.7"/>
                <geom class="motor" size="0.025" mass="0.15"/>
                <body name="right_foot">
                  <joint name="right_ankle_roll_joint" axis="1 0 0" range="-0.5 0.5"/>
                  <geom class="shoe" type="box" pos="0.02 0 -0.035" size="0.085 0.04 0.012" mass="0.3"/>
                  <geom class="sole" name="right_heel_a" pos="-0.055 0.03 -0.04"/>
                  <geom class="sole" name="right_heel_b" pos="-0.055 -0.03 -0.04"/>
                  <geom class="sole" name="right_toe_a" pos="0.095 0.03 -0.04"/>
                  <geom class="sole" name="right_toe_b" pos="0.095 -0.03 -0.04"/>
                </body>
              </body>
            </body>
          </body>
        </body>
      </body>
    </body>
  </worldbody>

  <actuator>
    <motor name="left_hip_yaw" joint="left_hip_yaw_joint" ctrlrange="-20 20"/>
    <motor name="left_hip_roll" joint="left_hip_roll_joint" ctrlrange="-30 30"/>
    <motor name="left_hip_pitch" joint="left_hip_pitch_joint" ctrlrange="-30 30"/>
    <motor name="left_knee" joint="left_knee_joint" ctrlrange="-40 40"/>
    <motor name="left_ankle_pitch" joint="left_ankle_pitch_joint" ctrlrange="-15 15"/>
    <motor name="left_ankle_roll" joint="left_ankle_roll_joint" ctrlrange="-10 10"/>
    <motor name="right_hip_yaw" joint="right_hip_yaw_joint" ctrlrange="-20 20"/>
    <motor name="right_hip_roll" joint="right_hip_roll_joint" ctrlrange="-30 30"/>
    <motor name="right_hip_pitch" joint="right_hip_pitch_joint" ctrlrange="-30 30"/>
    <motor name="right_knee" joint="right_knee_joint" ctrlrange="-40 40"/>
    <motor name="right_ankle_pitch" joint="right_ankle_pitch_joint" ctrlrange="-15 15"/>
    <motor name="right_ankle_roll" joint="right_ankle_roll_joint" ctrlrange="-10 10"/>
  </actuator>
</mujoco>
