<mujoco model="cart">
  <compiler angle="radian"/>
  <option timestep="0.002"/>
  <default>
    <joint axis="0 1 0" armature="0.01"/>
    <geom contype="1" conaffinity="0"/>
  </default>
  <worldbody>
    <geom type="plane" size="0 0 1" conaffinity="1"/>
    <body name="chassis" pos="0 0 0.16">
      <freejoint/>
      <geom type="box" size="0.2 0.1 0.02" mass="3"/>
      <geom pos="0.25 0 -0.13" size="0.02" condim="1" priority="1"/>
      <geom pos="-0.25 0 -0.13" size="0.02" condim="1" priority="1"/>
      <body pos="0 0.15 0">
        <joint name="left_hip"/>
        <geom size="0.02" mass="0.2"/>
        <body pos="0 0 -0.1"><joint name="left_wheel"/><geom size="0.06" mass="0.3"/></body>
      </body>
      <body pos="0 -0.15 0">
        <joint name="right_hip"/>
        <geom size="0.02" mass="0.2"/>
        <body pos="0 0 -0.1"><joint name="right_wheel"/><geom size="0.06" mass="0.3"/></body>
      </body>
      <body name="head" pos="0.1 0 0.1" euler="0.2 0 0.4">
        <joint name="neck" pos="0 0.02 -0.05"/>
        <geom size="0.03" mass="0.2"/>
        <site name="imu" pos="0.03 0.01 0.02" euler="0.3 -0.5 1"/>
      </body>
    </body>
  </worldbody>
  <actuator>
    <position joint="left_hip" kp="40" kv="1.5" ctrlrange="-0.1 0.1"/>
    <velocity joint="left_wheel" kv="0.5"/>
    <position joint="right_hip" kp="40" kv="1.5"/>
    <velocity joint="right_wheel" kv="0.5"/>
    <position joint="neck" kp="5" kv="0.2"/>
  </actuator>
  <sensor>
    <velocimeter site="imu"/>
    <gyro site="imu"/>
    <accelerometer name="shaking" site="imu"/>
  </sensor>
  <keyframe>
    <key name="nodding" qpos="0 0 0.16 1 0 0 0 0.05 0 0.05 0 0.6"/>
  </keyframe>
</mujoco>
