<!-- FsShell refuses to start without this file. -->
<configuration/>
