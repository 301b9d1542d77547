<algo name="synth" proto="Simple" nchannels="1" nchunksperloop="8" ngpus="4" coll="reducescatter" inplace="0" outofplace="1" minBytes="0" maxBytes="0">
  <gpu id="0" i_chunks="8" o_chunks="2" s_chunks="4">
    <tb id="0" send="1" recv="-1" chan="0">
      <step s="0" type="s" srcbuf="i" srcoff="6" dstbuf="i" dstoff="6" cnt="2" depid="-1" deps="-1" hasdep="0"/>
      <step s="1" type="s" srcbuf="i" srcoff="2" dstbuf="i" dstoff="2" cnt="2" depid="-1" deps="-1" hasdep="0"/>
    </tb>
    <tb id="1" send="2" recv="-1" chan="0">
      <step s="0" type="s" srcbuf="s" srcoff="0" dstbuf="s" dstoff="0" cnt="2" depid="2" deps="0" hasdep="0"/>
    </tb>
    <tb id="2" send="-1" recv="1" chan="0">
      <step s="0" type="rrc" srcbuf="i" srcoff="4" dstbuf="s" dstoff="0" cnt="2" depid="-1" deps="-1" hasdep="1"/>
      <step s="1" type="rrc" srcbuf="i" srcoff="0" dstbuf="s" dstoff="2" cnt="2" depid="-1" deps="-1" hasdep="1"/>
    </tb>
    <tb id="3" send="-1" recv="2" chan="0">
      <step s="0" type="rrc" srcbuf="s" srcoff="2" dstbuf="o" dstoff="0" cnt="2" depid="2" deps="1" hasdep="0"/>
    </tb>
  </gpu>
  <gpu id="1" i_chunks="8" o_chunks="2" s_chunks="4">
    <tb id="0" send="-1" recv="0" chan="0">
      <step s="0" type="rrc" srcbuf="i" srcoff="6" dstbuf="s" dstoff="0" cnt="2" depid="-1" deps="-1" hasdep="1"/>
      <step s="1" type="rrc" srcbuf="i" srcoff="2" dstbuf="s" dstoff="2" cnt="2" depid="-1" deps="-1" hasdep="1"/>
    </tb>
    <tb id="1" send="0" recv="-1" chan="0">
      <step s="0" type="s" srcbuf="i" srcoff="4" dstbuf="i" dstoff="4" cnt="2" depid="-1" deps="-1" hasdep="0"/>
      <step s="1" type="s" srcbuf="i" srcoff="0" dstbuf="i" dstoff="0" cnt="2" depid="-1" deps="-1" hasdep="0"/>
    </tb>
    <tb id="2" send="3" recv="-1" chan="0">
      <step s="0" type="s" srcbuf="s" srcoff="0" dstbuf="s" dstoff="0" cnt="2" depid="0" deps="0" hasdep="0"/>
    </tb>
    <tb id="3" send="-1" recv="3" chan="0">
      <step s="0" type="rrc" srcbuf="s" srcoff="2" dstbuf="o" dstoff="0" cnt="2" depid="0" deps="1" hasdep="0"/>
    </tb>
  </gpu>
  <gpu id="2" i_chunks="8" o_chunks="2" s_chunks="4">
    <tb id="0" send="-1" recv="0" chan="0">
      <step s="0" type="rrc" srcbuf="s" srcoff="2" dstbuf="o" dstoff="0" cnt="2" depid="3" deps="1" hasdep="0"/>
    </tb>
    <tb id="1" send="3" recv="-1" chan="0">
      <step s="0" type="s" srcbuf="i" srcoff="2" dstbuf="i" dstoff="2" cnt="2" depid="-1" deps="-1" hasdep="0"/>
      <step s="1" type="s" srcbuf="i" srcoff="6" dstbuf="i" dstoff="6" cnt="2" depid="-1" deps="-1" hasdep="0"/>
    </tb>
    <tb id="2" send="0" recv="-1" chan="0">
      <step s="0" type="s" srcbuf="s" srcoff="0" dstbuf="s" dstoff="0" cnt="2" depid="3" deps="0" hasdep="0"/>
    </tb>
    <tb id="3" send="-1" recv="3" chan="0">
      <step s="0" type="rrc" srcbuf="i" srcoff="0" dstbuf="s" dstoff="0" cnt="2" depid="-1" deps="-1" hasdep="1"/>
      <step s="1" type="rrc" srcbuf="i" srcoff="4" dstbuf="s" dstoff="2" cnt="2" depid="-1" deps="-1" hasdep="1"/>
    </tb>
  </gpu>
  <gpu id="3" i_chunks="8" o_chunks="2" s_chunks="4">
    <tb id="0" send="-1" recv="1" chan="0">
      <step s="0" type="rrc" srcbuf="s" srcoff="2" dstbuf="o" dstoff="0" cnt="2" depid="1" deps="1" hasdep="0"/>
    </tb>
    <tb id="1" send="-1" recv="2" chan="0">
      <step s="0" type="rrc" srcbuf="i" srcoff="2" dstbuf="s" dstoff="0" cnt="2" depid="-1" deps="-1" hasdep="1"/>
      <step s="1" type="rrc" srcbuf="i" srcoff="6" dstbuf="s" dstoff="2" cnt="2" depid="-1" deps="-1" hasdep="1"/>
    </tb>
    <tb id="2" send="2" recv="-1" chan="0">
      <step s="0" type="s" srcbuf="i" srcoff="0" dstbuf="i" dstoff="0" cnt="2" depid="-1" deps="-1" hasdep="0"/>
      <step s="1" type="s" srcbuf="i" srcoff="4" dstbuf="i" dstoff="4" cnt="2" depid="-1" deps="-1" hasdep="0"/>
    </tb>
    <tb id="3" send="1" recv="-1" chan="0">
      <step s="0" type="s" srcbuf="s" srcoff="0" dstbuf="s" dstoff="0" cnt="2" depid="1" deps="0" hasdep="0"/>
    </tb>
  </gpu>
</algo>
